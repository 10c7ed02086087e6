"""The kinds of teacher: how each gives probabilities, and how it is stored."""
