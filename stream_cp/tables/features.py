"""Rows written back as the `features` objects of events."""

import math
from typing import Any

import numpy as np

from stream_cp.model.schema import Rows, Schema
from stream_cp.model.times import as_datetime

EXACT_INTEGERS = 2**53


def feature_records(schema: Schema, rows: Rows) -> list[dict[str, Any]]:
    """Ready for strict JSON: a missing value is None, and a whole number an int."""
    missing = np.isnan(rows.numbers)
    whole = (rows.numbers == np.trunc(rows.numbers)) & (np.abs(rows.numbers) <= EXACT_INTEGERS)
    numbers = rows.numbers.astype(object)
    numbers[whole] = rows.numbers[whole].astype(np.int64)
    numbers[missing] = None
    columns = []
    for feature, span in schema.layout():
        if feature.kind == "vector":
            gaps = np.all(missing[:, span], axis=1)
            columns.append(
                [None if gap else row for gap, row in zip(gaps, numbers[:, span].tolist(), strict=True)]
            )
        elif feature.kind == "time":
            seconds = rows.numbers[:, span.start].tolist()
            columns.append([None if math.isnan(each) else as_datetime(each).isoformat() for each in seconds])
        else:
            columns.append((rows.categories if feature.is_string else numbers)[:, span.start].tolist())
    names = [feature.name for feature in schema.features]
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]
