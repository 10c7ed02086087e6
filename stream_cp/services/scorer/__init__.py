"""The scorer: it answers events with the live model."""
