"""From labelled rows to a sealed model."""
