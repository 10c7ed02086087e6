"""The segments' part of a calibration, and what a user should know of it."""

from collections.abc import Iterator

import numpy as np

from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.segments import segment_rows_needed
from stream_cp.settings.policy import Policy


def with_segment_offsets(model: Model, calibration_rows: Labelled, policy: Policy, seed: int) -> Model:
    """The model itself, if it has no segments."""
    if (segments := calibration_rows.rows.segments) is None:
        return model
    truth = class_indices(calibration_rows.labels, model.classes)
    # These are the draws that the calibration table was made with.
    draws = np.random.default_rng([seed, 1]).random(len(truth))
    scores = model.score.of_truth(model.student.probabilities(calibration_rows.rows), truth, draws)
    return model.with_offsets(segments, scores, truth, policy)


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
