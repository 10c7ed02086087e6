"""The three Kafka services. Each decodes records, calls the core, and encodes what it returns."""
