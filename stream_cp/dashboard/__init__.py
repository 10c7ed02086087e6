"""The live dashboard: what it remembers, and the page that shows it."""
