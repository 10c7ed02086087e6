"""The process around a service: signals, leadership, topics, health, metrics and the webhook."""
