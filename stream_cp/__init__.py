"""Conformal prediction on Kafka streams."""
