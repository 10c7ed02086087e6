"""A model that a user already has: opening its file, and finding the form in which it takes a table's columns."""
