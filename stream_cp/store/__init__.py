"""Where bundles live, and which one serves."""
