"""What travels on each topic."""
