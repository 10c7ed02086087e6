"""Ensembles of decision trees as plain arrays, so that a stored model does not depend on scikit-learn's version."""
