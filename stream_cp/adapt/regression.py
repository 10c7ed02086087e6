"""The task of regression: was the label in the interval, and how wide was that."""

from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from stream_cp.adapt.classification import Classification
from stream_cp.adapt.task import Groups, ModelInfo, Task
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.intervals import misses
from stream_cp.model.intervals import Intervals
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.model.target import as_numbers

_QUARTERS = tuple(
    f"events whose prediction was in the {which} quarter of the labels"
    for which in ("lowest", "second", "third", "highest")
)


class Regression(Classification):
    """The decision between the two sides of a threshold is a classification, so it inherits all about that."""

    def usable(self, labels: Texts) -> Bools:
        return np.asarray(~np.isnan(as_numbers(labels)))

    def judge(self, observations: Observations, labels: Texts) -> Outcomes:
        intervals, policy, values = _intervals(observations), self._decider.policy, as_numbers(labels)
        scores, miss = intervals.scores(values), misses(intervals.interval(policy.delta), values)
        between = np.array([(low + high) / 2 for low, high in pairwise((0, *intervals.levels, 1))])
        p = between[(scores[:, None] <= intervals.thresholds).sum(axis=1)]
        # A label that the model took to be impossible, such as a negative one, is a miss whatever its score.
        p[(miss != 0) & intervals.target.excludes(values)] = 0
        cost, widths = np.full(len(values), np.nan), intervals.widths(policy.delta)
        if policy.threshold is not None:
            cost = self._decider.realised_costs(
                observations.decision, (values > policy.threshold).astype(np.intp)
            )
        units = (p * P_UNITS).astype(np.int32)
        return Outcomes(
            ids=observations.ids,
            source=observations.source,
            times=observations.times,
            numbers=observations.numbers,
            categories=observations.categories,
            labels=labels,
            truth=np.zeros(len(values), np.intp),
            score=scores,
            calibrated=units,
            p=units,
            raw_covered=p > policy.delta,
            raw_size=widths,
            covered=miss == 0,
            size=widths,
            reviewed=self.reviewed(observations),
            cost=cost,
            segments=observations.segments,
            miss=miss,
        )

    def for_adaptation(self, observations: Observations, outcomes: Outcomes) -> Outcomes:
        return outcomes

    def with_calibrated(self, outcomes: Outcomes, model: ModelInfo) -> Outcomes:
        """A scorer cannot send the p-value of every number, so it is read from the model's own table."""
        p = model.calibration.p_values(outcomes.score[:, None])
        if model.offsets and outcomes.segments is not None:
            p = model.offsets(p, outcomes.segments)
        return replace(
            outcomes, calibrated=np.where(outcomes.p, np.rint(p[:, 0] * P_UNITS), 0).astype(np.int32)
        )

    def prediction_groups(self, observations: Observations) -> dict[str, Groups]:
        intervals = _intervals(observations)
        groups = {
            "prediction": Groups(_QUARTERS, np.searchsorted(intervals.target.quartiles, intervals.points))
        }
        if self._decider.policy.threshold is not None:
            groups["decision"] = super().prediction_groups(observations)["decision"]
        return groups

    def sizes(self, observations: Observations) -> Floats:
        return _intervals(observations).widths(self._decider.policy.delta)


def task_of(source: Source) -> Task:
    return Regression(source) if source.task == "regression" else Classification(source)


def _intervals(observations: Observations) -> Intervals:
    assert observations.intervals is not None
    return observations.intervals
