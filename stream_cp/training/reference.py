"""Records how a new model answers its calibration rows."""

import numpy as np

from stream_cp.model.decider import Decider
from stream_cp.model.model import Model
from stream_cp.model.reference import Profile, Reference, score_bins, score_counts
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.settings.policy import Policy

_MOST_ROWS = 20_000


def reference_of(model: Model, calibration_rows: Labelled, policy: Policy) -> Reference:
    data, decider = calibration_rows[-_MOST_ROWS:], Decider(policy, model.classes)
    top, scores, p, _ = model(data.rows, list(map(str, range(len(data)))))
    verdicts, truth, every = decider(top, p), class_indices(data.labels, model.classes), np.arange(len(data))
    shares = np.bincount(top, minlength=len(model.classes)) / len(data)
    profile = Profile(
        events=len(data),
        set_size=float(verdicts.sets.sum(axis=1).mean()),
        review_rate=float(decider.reviewed(verdicts.decision).mean()),
        credibility=float(p[every, top].mean()),
        predicted=dict(zip(model.classes, shares.round(5).tolist(), strict=True)),
    )
    coverage, accuracy = (verdicts.sets[every, truth] & (truth >= 0)).mean(), (top == truth).mean()
    return Reference(
        policy, profile, float(coverage), float(accuracy), *score_counts(score_bins(scores), truth).tolist()
    )
