"""What Python programs use. The names that are public are those of the `stream_cp` package itself."""
