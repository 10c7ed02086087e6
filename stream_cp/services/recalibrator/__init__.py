"""The recalibrator: it refreshes the live model, and repairs it when an alarm stands."""
