"""Repair: when to make a new model, how to make it, and whether it may go live.

`policy` is the state machine that says what is due. `repairer` keeps the recent examples and carries the work out,
through `recalibration`, `refresh` and `retraining`. Storing the result is left to the caller.
"""
