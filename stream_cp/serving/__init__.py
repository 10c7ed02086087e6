"""Scoring over HTTP. It needs the extra stream-cp[serve]."""
