"""What `stream-cp check` looks at. Nothing here changes a topic, a consumer group, the store or the registry."""
