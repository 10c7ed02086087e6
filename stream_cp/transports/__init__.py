"""Ways to reach topics, behind the one interface in `base`."""
