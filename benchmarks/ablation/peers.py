"""Published methods, which the ablation puts in place of the product's own."""

import numpy as np
from river.drift import ADWIN
from scipy.optimize import isotonic_regression

from stream_cp.adapt.detectors import CoverageDetector
from stream_cp.adapt.predictor import Thresholds
from stream_cp.adapt.tracker import Tracker
from stream_cp.maths.conformal import P_UNITS


class QuantileTracker(Tracker):
    """Quantile tracking at several levels: each threshold moves by step × (miss − level) after each label.

    The step is .02 for a delay of 100 labels, and shrinks in proportion for longer ones. The thresholds are
    published in order, by isotonic regression. Each calibration starts from its own table.
    """

    def __init__(self, state, parameters):
        super().__init__(state, parameters)
        self._offsets = {}

    def learn(self, outcomes, groups, model):
        super().learn(outcomes, groups, model)
        levels, known = self.state.debts.levels, groups.members >= 0
        step = 0.02 * min(1, 150 / max(self.feedback_delay, 1))
        missed = outcomes.p[known, None] / P_UNITS <= levels
        np.add.at(self._offsets_of(model), groups.members[known], step * (missed - levels))

    def update(self, model):
        state, calibration = self.state, model.calibration
        moved = calibration.thresholds(state.debts.levels) + self._offsets_of(model)
        ordered = np.array([isotonic_regression(row, increasing=False).x for row in moved])
        state.published[calibration.id] = Thresholds(
            calibration.id, state.labels, state.debts.levels, ordered
        )

    def _offsets_of(self, model):
        shape = len(model.tracked_groups), len(self.state.debts.levels)
        return self._offsets.setdefault(model.calibration.id, np.zeros(shape))


def with_adwin(*, alone):
    """A replacement for `CoverageDetector.update` that runs river's ADWIN on the misses, alone or beside it."""
    own_update, windows = CoverageDetector.update, {}

    def update(self, batch, baseline):
        finding, depths = own_update(self, batch, baseline), baseline.depths(batch)
        # The detector is kept beside its window, so that its id is not used again.
        _, adwin = windows.setdefault(id(self), (self, ADWIN()))
        fallen = None
        for missed in (depths > 0).tolist():
            before = adwin.estimation
            adwin.update(missed)
            if adwin.drift_detected and adwin.estimation > before:
                fallen = self.finding(baseline, min(int(adwin.width), len(self.depths)))
        return fallen if alone else finding or fallen

    return update
