"""Users' files, read into rows."""
