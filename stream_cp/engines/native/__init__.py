"""The Python side of the native engine. It is imported only if `stream_cp_native` is installed."""
