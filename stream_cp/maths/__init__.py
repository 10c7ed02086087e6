"""Mathematics on plain arrays. Nothing here knows of models, messages or files."""
