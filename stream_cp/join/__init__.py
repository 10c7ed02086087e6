"""The join of labels to observations: waiting, maturity, the horizon, and sampling to fit a disk budget."""
