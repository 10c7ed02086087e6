"""The default client, kafka-python.

Its public calls can wait for ever, and rebalance without a chance to commit, so these modules reach past them
in a few places, each with its reason. That is why pyproject.toml allows one minor version of it.
"""
