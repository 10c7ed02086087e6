"""Rows that read without error, but are unlike those that a model learnt from."""

from collections.abc import Iterator

import numpy as np

from stream_cp.model.model import Model
from stream_cp.model.network import Network
from stream_cp.model.schema import Rows

_ENOUGH_ROWS = 20
_UNSEEN_SHARE = 0.1


def strangeness(model: Model, rows: Rows) -> Iterator[str]:
    """A warning for each column that is empty throughout, or whose values are unusual."""
    yield from unusual_values(model, rows)
    for feature, span in model.schema.layout() if len(rows) >= _ENOUGH_ROWS else ():
        if feature.is_string:
            empty = rows.categories[:, span.start].tolist().count(None) == len(rows)
        else:
            empty = bool(np.isnan(rows.numbers[:, span]).all())
        if empty:
            yield (
                f'column "{feature.name}" is empty in all {len(rows):,} rows checked; '
                "unless it was in training too, the coverage promise does not hold"
            )


def unusual_values(model: Model, rows: Rows) -> Iterator[str]:
    """A warning for each column with many new categories, or whose numbers are mostly far outside their range."""
    if len(rows) < _ENOUGH_ROWS:
        return
    unseen = model.student.unseen(rows.categories)
    encoder = model.student.encoder if isinstance(model.student, Network) else None
    if isinstance(model.student, Network) and (text := model.student.text):
        strange = text.trust(rows, text.bags(rows), alone=False) < 1
        if strange.mean() >= _UNSEEN_SHARE:
            yield (
                f"the text is unlike any in training in {strange.sum():,} of {len(rows):,} rows checked; if its "
                "language or subject has changed, the coverage promise does not hold"
            )
    for feature, span in model.schema.layout():
        at = span.start
        if feature.kind == "category" and (new := unseen[:, at]).mean() >= _UNSEEN_SHARE:
            yield (
                f'column "{feature.name}" has a value that the model did not learn, such as '
                f'"{rows.categories[new.argmax(), at][:60]}", in {new.sum():,} of {len(rows):,} rows checked; '
                "if training spelt them another way, the coverage promise does not hold"
            )
        if feature.kind == "number" and encoder and encoder.gain[at]:
            numbers = rows.numbers[:, at]
            if (far := (numbers < encoder.low[at]) | (numbers > encoder.high[at])).mean() > 0.5:
                yield (
                    f'column "{feature.name}" is far outside its range in training, as {numbers[far.argmax()]:g} '
                    f"is, in {far.sum():,} of {len(rows):,} rows checked; if its unit has changed, the coverage "
                    "promise does not hold"
                )
