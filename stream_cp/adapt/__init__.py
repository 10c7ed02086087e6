"""The adaptive core. It does no I/O: batches and the time go in, and answers, thresholds and models come out.

An event passes through it once, in this order:

1. `predictor` answers the event, and keeps an observation of it.
2. `monitor` gives the observation to the join, and gets it back with its label.
3. `classification` judges the answer, which makes an outcome.
4. `selective_labels` and `stuck_labels` stop outcomes that would teach the loop something false.
5. `tracker` moves the thresholds that the predictor uses, with the help of `class_offsets` and `novelty`.
6. `detectors` raise alarms, which `alarms` keeps while they stand.
7. `repair` trains candidates, and `gate` decides which of them may go live.

A candidate on trial runs beside this: `lineup` has it score the same events, and `trial_monitor` tracks it and, through
`comparison`, judges it.

`parameters` has every tuning value, with its reason. docs/loop.md explains the whole.
"""
