"""The model as served: features in, p-values and decisions out."""
