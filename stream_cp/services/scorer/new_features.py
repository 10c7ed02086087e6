"""Finds features that a new model takes, and that the events do not have.

An absent feature is read as a missing value, so such a model would otherwise answer badly without any sign.
"""

import numpy as np

from stream_cp.adapt.alert import Alert
from stream_cp.model.schema import Rows, Schema

_EVENTS = 200
"""A feature that one event in twenty has is all but sure to show in so many."""


class NewFeatures:
    def __init__(self, before: Schema, after: Schema, version: str) -> None:
        known = {feature.name for feature in before.features}
        self._absent = [(feature, span) for feature, span in after.layout() if feature.name not in known]
        self._version, self._events = version, 0

    def check(self, rows: Rows, now: float) -> list[Alert]:
        """One alert, once enough events have lacked a feature."""
        if not self._absent:
            return []
        self._events += len(rows)
        self._absent = [
            (feature, span)
            for feature, span in self._absent
            if (
                np.equal(rows.categories[:, span], np.array(None))
                if feature.is_string
                else np.isnan(rows.numbers[:, span])
            ).all()
        ]
        if not self._absent or self._events < _EVENTS:
            return []
        names, self._absent = ", ".join(f'"{feature.name}"' for feature, _ in self._absent[:5]), []
        alert = Alert(
            id=f"features-absent-{self._version}",
            time=now,
            kind="features-absent",
            model=self._version,
            seen=f"none of the first {self._events:,} events had a value for {names}",
            expected=f"the features that model {self._version} was trained on",
            action="They are read as missing values. Have the producers send them, or run `stream-cp models rollback`.",
        )
        return [alert]
