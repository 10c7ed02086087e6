"""The faster client, confluent-kafka, which wraps librdkafka."""
