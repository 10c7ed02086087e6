"""The whole loop in one process, with no broker, and recorded streams to run it on."""
