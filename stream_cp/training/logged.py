"""A teacher that cannot be loaded here, and is known only by the probabilities that it logged."""

from collections.abc import Sequence

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.teachers.base import widened
from stream_cp.training.fit_network import TransferSet


def logged_transfer_set(
    data: Labelled, names: Sequence[str], logged: Floats, classes: Sequence[str]
) -> TransferSet:
    """`logged` has a row for each row of the data, and a column for each of `names`."""
    if logged.shape != (len(data), len(set(names))):
        raise UserError(
            f"the logged probabilities have the shape {logged.shape}; give one for each of the {len(data):,} "
            f"rows and {len(set(names))} different classes"
        )
    if not set(names) & set(data.labels.tolist()):
        raise UserError(
            f"no row is labelled with a logged class ({', '.join(names[:5])}); name them as the labels do"
        )
    totals = logged.sum(axis=1, keepdims=True)
    # Logs are often rounded, so a sum need only be near 1.
    if (bad := ~((logged >= 0).all(axis=1) & (np.abs(totals[:, 0] - 1) <= 0.1))).any():
        raise UserError(
            f"the logged probabilities of labelled row {bad.argmax() + 1:,} are {logged[bad.argmax()][:8].tolist()}; "
            "they must be present, not negative, and sum to 1"
        )
    columns = class_indices(np.array(names, object), classes)
    return TransferSet(data.rows, widened(logged / totals, columns, len(classes)))
