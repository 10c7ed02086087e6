"""What drives the services: polling, committing, signals and simulated time."""
