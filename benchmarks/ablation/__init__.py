"""What each mechanism of the loop is worth. `python -m benchmarks.ablation --help` says how to run it."""
