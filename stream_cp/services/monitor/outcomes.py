"""An observation and its label, judged: was the true class in the set, and what did the decision cost."""

import numpy as np

from stream_cp.maths.arrays import Ints, Texts
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.messages.internal import Observations, Outcomes
from stream_cp.model.decider import Decider
from stream_cp.model.schema import class_indices
from stream_cp.model.spelling import respellings


def judge(observations: Observations, labels: Texts, decider: Decider) -> Outcomes:
    truth = class_indices(labels, decider.classes)
    known, at = truth >= 0, (np.arange(len(truth)), truth)
    p = observations.p / P_UNITS
    raw_sets = p > decider.deltas
    sets = decider.possibility(observations.top, p) > decider.deltas
    return Outcomes(
        ids=observations.ids,
        source=observations.source,
        times=observations.times,
        numbers=observations.numbers,
        categories=observations.categories,
        labels=labels,
        truth=truth,
        score=np.where(known, observations.scores[at], SCORE_LIMIT),
        sealed=np.where(known, observations.sealed[at], 0),
        p=np.where(known, observations.p[at], 0),
        raw_covered=known & raw_sets[at],
        raw_size=raw_sets.sum(axis=1),
        covered=known & sets[at],
        size=sets.sum(axis=1),
        reviewed=decider.reviewed(observations.decision),
        cost=decider.realised_costs(observations.decision, truth),
    )


def as_meant(observations: Observations, outcomes: Outcomes, decider: Decider) -> Outcomes:
    """The outcomes to adapt to. Were "Yes." learnt as a new class beside "yes", a slip would become a model."""
    unknown = set(outcomes.labels[outcomes.truth < 0].tolist())
    if not unknown or not (twins := respellings(unknown, decider.classes)):
        return outcomes
    labels = [twins.get(label, label) for label in outcomes.labels.tolist()]
    return judge(observations, np.array(labels, dtype=object), decider)


def groupings(observations: Observations, decider: Decider) -> dict[str, tuple[list[str], Ints]]:
    """The ways in which getting a label might depend on the prediction."""
    credibility = observations.p[np.arange(len(observations)), observations.top]
    decisions = ["abstentions", *(f'decisions for "{act}"' for act in decider.acts)]
    quarters = [f"events with credibility {low:.2f} to {low + 0.25:.2f}" for low in (0, 0.25, 0.5, 0.75)]
    return {
        "decision": (decisions, observations.decision + 1),
        "credibility": (quarters, np.minimum(credibility // (P_UNITS // 4), 3)),
    }
