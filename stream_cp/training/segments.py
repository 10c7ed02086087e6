"""The segments' part of a calibration, and what a user should know of it."""

from collections.abc import Iterator

import numpy as np

from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled
from stream_cp.model.segments import segment_rows_needed
from stream_cp.settings.policy import Policy


def with_segment_offsets(model: Model, calibration_rows: Labelled, policy: Policy, seed: int) -> Model:
    """The model itself, if it has no segments."""
    if (segments := calibration_rows.rows.segments) is None:
        return model
    # These are the draws that the calibration table was made with.
    scores = model.label_scores(calibration_rows, np.random.default_rng([seed, 1]))
    return model.with_offsets(segments, scores, calibration_rows.truth(model.classes), policy)


def segment_warnings(model: Model, data: Labelled, delta: float) -> Iterator[str]:
    if model.offsets is None or data.rows.segments is None:
        return
    for column, name in enumerate(model.schema.segment_names):
        own = {value for place, value in model.offsets.keys if place == column}
        if small := sorted(set(data.rows.segments[:, column].tolist()) - own):
            shown = ", ".join(f'"{value}"' for value in small[:5]) + f" and {len(small) - 5} more" * (
                len(small) > 5
            )
            yield (
                f'Where "{name}" is {shown}, there are under {segment_rows_needed(delta):,} calibration rows, so '
                "coverage is not promised there until tracking has seen enough labels."
            )
