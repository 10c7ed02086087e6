"""Rows that read without error, but are unlike those that a model learnt from."""

from collections.abc import Iterator

import numpy as np

from stream_cp.model.model import Model
from stream_cp.model.schema import Rows

_ENOUGH_ROWS = 20
_UNSEEN_SHARE = 0.1


def strangeness(model: Model, rows: Rows) -> Iterator[str]:
    """A warning for each column that is empty throughout, or is full of categories new to the model."""
    if len(rows) < _ENOUGH_ROWS:
        return
    unseen = model.student.unseen(rows.categories)
    for feature, span in model.schema.layout():
        if feature.kind != "category":
            empty = np.isnan(rows.numbers[:, span]).all()
        else:
            values, new = rows.categories[:, span.start], unseen[:, span.start]
            empty = values.tolist().count(None) == len(rows)
            if new.mean() >= _UNSEEN_SHARE:
                yield (
                    f'column "{feature.name}" has a value that the model did not learn, such as '
                    f'"{values[new.argmax()][:60]}", in {new.sum():,} of {len(rows):,} rows checked; '
                    "if training spelt them another way, the coverage promise does not hold"
                )
        if empty:
            yield (
                f'column "{feature.name}" is empty in all {len(rows):,} rows checked; '
                "unless it was in training too, the coverage promise does not hold"
            )
