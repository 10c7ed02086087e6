"""The scorer, monitor and recalibrator: records and the time go in, records come out."""
