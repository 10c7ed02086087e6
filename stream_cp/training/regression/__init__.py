"""Training for regression: the teachers, the student that gives knots, and the steps from rows to a model."""
