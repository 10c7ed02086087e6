"""The teachers: how each kind is fitted, asked and stored."""
