"""The task of classification: was the true class in the set, and what did the decision cost."""

import numpy as np

from stream_cp.adapt.task import Groups, ModelInfo
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.model.decider import Decider
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.model.schema import class_indices
from stream_cp.model.spelling import as_classes, respellings

_QUARTERS = tuple(f"events with credibility {low:.2f} to {low + 0.25:.2f}" for low in (0, 0.25, 0.5, 0.75))


class Classification:
    def __init__(self, source: Source) -> None:
        self._decider = Decider(source.policy, source.classes)

    def usable(self, labels: Texts) -> Bools:
        return np.ones(len(labels), bool)

    def judge(self, observations: Observations, labels: Texts) -> Outcomes:
        decider = self._decider
        labels = as_classes(labels, decider.classes)
        truth = class_indices(labels, decider.classes)
        known, at = truth >= 0, (np.arange(len(truth)), truth)
        raw_sets, sets = observations.p / P_UNITS > decider.deltas, self.sets(observations)
        return Outcomes(
            ids=observations.ids,
            source=observations.source,
            times=observations.times,
            numbers=observations.numbers,
            categories=observations.categories,
            labels=labels,
            truth=truth,
            score=np.where(known, observations.scores[at], SCORE_LIMIT),
            calibrated=np.where(known, observations.calibrated[at], 0),
            p=np.where(known, observations.p[at], 0),
            raw_covered=known & raw_sets[at],
            raw_size=raw_sets.sum(axis=1),
            covered=known & sets[at],
            size=sets.sum(axis=1),
            reviewed=self.reviewed(observations),
            cost=decider.realised_costs(observations.decision, truth),
            segments=observations.segments,
        )

    def for_adaptation(self, observations: Observations, outcomes: Outcomes) -> Outcomes:
        """Reads "Yes." as "yes", so that a repair does not learn a misspelling as a new class."""
        unknown = set(outcomes.labels[outcomes.truth < 0].tolist())
        if not unknown or not (meant := respellings(unknown, self._decider.classes)):
            return outcomes
        labels = [meant.get(label, label) for label in outcomes.labels.tolist()]
        return self.judge(observations, np.array(labels, dtype=object))

    def tracked_groups(self, outcomes: Outcomes, model: ModelInfo) -> Groups:
        """No threshold could cover a class that the model lacks, so its outcomes move none."""
        truth = outcomes.truth
        return Groups(model.tracked_groups, truth if model.calibration.mondrian else np.minimum(truth, 0))

    def with_calibrated(self, outcomes: Outcomes, model: ModelInfo) -> Outcomes:
        return outcomes

    def prediction_groups(self, observations: Observations) -> dict[str, Groups]:
        credibility = observations.p[np.arange(len(observations)), observations.top]
        decisions = ("abstentions", *(f'decisions for "{act}"' for act in self._decider.acts))
        return {
            "decision": Groups(decisions, observations.decision + 1),
            "credibility": Groups(_QUARTERS, np.minimum(credibility // (P_UNITS // 4), 3)),
        }

    def sets(self, observations: Observations) -> Bools:
        return self._decider.possibility(observations.top, observations.p / P_UNITS) > self._decider.deltas

    def sizes(self, observations: Observations) -> Floats:
        return np.asarray(self.sets(observations).sum(axis=1))

    def reviewed(self, observations: Observations) -> Bools:
        return self._decider.reviewed(observations.decision)
