"""How a model does on labelled rows."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cp.adapt.segment_statistics import SegmentRow, segment_rows
from stream_cp.adapt.weak_segments import WeakSegment, search
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.conformal import coverage_interval, wilson_interval
from stream_cp.model.decider import ABSTAIN, Decider, Verdicts
from stream_cp.model.model import Model, Scored
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.training.fidelity import r_squared

DELTAS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
_CHUNK = 16_384


@dataclass(frozen=True)
class Trial:
    """A model's answers on labelled rows, beside those of the exact method where the teacher is at hand."""

    model: Model
    decider: Decider
    truth: Ints
    student: Scored
    exact: Scored | None
    probabilities: Floats
    """The teacher's, or else the student's."""
    data: Labelled

    @classmethod
    def run(
        cls, model: Model, exact: Model | None, decider: Decider, data: Labelled, ids: list[str]
    ) -> "Trial":
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(data), _CHUNK)]

        def scored(model: Model) -> Scored:
            parts = (model(data.rows[c], ids[c])[:3] for c in chunks)
            return Scored(*map(np.concatenate, zip(*parts, strict=True)))

        probabilities = np.concatenate([(exact or model).student.predict(data.rows[c]) for c in chunks])
        truth = class_indices(data.labels, model.classes)
        return cls(
            model, decider, truth, scored(model), scored(exact) if exact else None, probabilities, data
        )

    def holds_truth(self, sets: Bools) -> Bools:
        return np.asarray(sets[np.arange(len(sets)), self.truth] & (self.truth >= 0))


class Decisions(msgspec.Struct, frozen=True):
    review_rate: float
    """Abstentions, and the act "review"."""
    error_when_decided: float | None
    recall: dict[str, float]
    """The share of each class that was decided, and rightly."""
    cost: float | None
    """The mean over events. Abstentions are left out, unless a review has a price."""


class ClassRow(msgspec.Struct, frozen=True):
    rows: int
    delta: float
    coverage: float
    coverage_interval: tuple[float, float]
    set_size: float
    review_rate: float
    recall: float | None
    """None if no act bears the class's name."""


class Choice(msgspec.Struct, frozen=True):
    """The belief rule at one δ, beside a plain threshold on probability that reviews as many events."""

    delta: float
    coverage: float
    set_size: float
    belief: Decisions
    threshold: float
    plain: Decisions


class Fidelity(msgspec.Struct, frozen=True):
    r2: float
    exact_coverage: float
    exact_set_size: float


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    rows: int
    delta: float
    rule: str
    accuracy: float
    coverage: float
    coverage_interval: tuple[float, float]
    raw_coverage: float
    seal_interval: tuple[float, float] | None
    """Where this calibration's true raw coverage lies, from the number of its rows alone. None under Mondrian."""
    set_size: float
    raw_set_size: float
    abstention_rate: float
    review_rate: float
    error_when_decided: float | None
    cost: float | None
    unknown_class_rows: int
    fidelity: Fidelity | None
    by_class: dict[str, ClassRow]
    choices: list[Choice]
    segments: list[SegmentRow]
    weak_segments: list[WeakSegment]


class _Sets(NamedTuple):
    verdicts: Verdicts
    covered: Bools
    sizes: Ints


def evaluate(trial: Trial) -> Evaluation:
    decider, calibration, count = trial.decider, trial.model.calibration, len(trial.truth)
    verdicts, covered, sizes = sets = _sets(trial, decider, trial.student)
    raw_sets = verdicts.p > decider.deltas
    decisions = _decisions(trial, decider, verdicts.decision)
    schema, rows = trial.data.schema, trial.data.rows
    deltas = decider.policy.deltas(decider.classes, unknown=True)[trial.truth]
    return Evaluation(
        rows=count,
        delta=decider.policy.delta,
        rule=decider.policy.rule,
        accuracy=_mean(verdicts.top == trial.truth),
        coverage=_mean(covered),
        coverage_interval=wilson_interval(_mean(covered), count),
        raw_coverage=_mean(trial.holds_truth(raw_sets)),
        seal_interval=None
        if calibration.mondrian
        else coverage_interval(calibration.rows[0], decider.policy.delta),
        set_size=_mean(sizes),
        raw_set_size=_mean(raw_sets.sum(axis=1)),
        abstention_rate=_mean(verdicts.decision == ABSTAIN),
        review_rate=decisions.review_rate,
        error_when_decided=decisions.error_when_decided,
        cost=decisions.cost,
        unknown_class_rows=int((trial.truth < 0).sum()),
        fidelity=_fidelity(trial, trial.exact) if trial.exact else None,
        by_class=_by_class(trial, sets, decisions),
        choices=[_choice(trial, delta) for delta in sorted({*DELTAS, decider.policy.delta})],
        segments=[]
        if rows.segments is None
        else segment_rows(
            schema.segment_names, rows.segments, covered, trial.holds_truth(raw_sets), sizes, deltas
        ),
        weak_segments=search(schema, rows, ~covered, deltas, np.random.default_rng(0)),
    )


def _sets(trial: Trial, decider: Decider, scored: Scored) -> _Sets:
    verdicts = decider(scored.top, scored.calibrated)
    return _Sets(verdicts, trial.holds_truth(verdicts.sets), verdicts.sets.sum(axis=1))


def _decisions(trial: Trial, decider: Decider, decision: Ints) -> Decisions:
    truth, named = trial.truth, decider.decided_class(decision)
    costs, right = decider.realised_costs(decision, truth), (named == truth) & (named >= 0)
    return Decisions(
        review_rate=_mean(decider.reviewed(decision)),
        error_when_decided=_mean(~right[named >= 0]) if (named >= 0).any() else None,
        recall={decider.classes[k]: _mean(right[truth == k]) for k in np.unique(truth[truth >= 0]).tolist()},
        cost=_mean(costs[~np.isnan(costs)]) if not np.isnan(costs).all() else None,
    )


def _by_class(trial: Trial, sets: _Sets, decisions: Decisions) -> dict[str, ClassRow]:
    rows, reviewed = {}, trial.decider.reviewed(sets.verdicts.decision)
    for index, name in enumerate(trial.model.classes):
        if count := int((own := trial.truth == index).sum()):
            coverage, delta = _mean(sets.covered[own]), float(trial.decider.deltas[index])
            figures = (
                _mean(sets.sizes[own]),
                _mean(reviewed[own]),
                decisions.recall[name] if name in trial.decider.acts else None,
            )
            rows[name] = ClassRow(count, delta, coverage, wilson_interval(coverage, count), *figures)
    return rows


def _choice(trial: Trial, delta: float) -> Choice:
    policy = msgspec.structs.replace(trial.decider.policy, delta=delta, rule="belief")
    decider = Decider(policy, trial.model.classes)
    verdicts, covered, sizes = _sets(trial, decider, trial.student)
    confidence, plain = trial.probabilities.max(axis=1), trial.probabilities.argmax(axis=1)
    doubted = np.argsort(confidence, kind="stable")[: np.count_nonzero(verdicts.decision == ABSTAIN)]
    plain[doubted] = ABSTAIN
    ours, theirs = _decisions(trial, decider, verdicts.decision), _decisions(trial, decider, plain)
    return Choice(
        delta, _mean(covered), _mean(sizes), ours, float(confidence[doubted].max(initial=0)), theirs
    )


def _fidelity(trial: Trial, exact: Scored) -> Fidelity:
    _, covered, sizes = _sets(trial, trial.decider, exact)
    # The teacher has no segment offsets, so the student is compared without its own.
    plain = trial.model.calibration.p_values(trial.student.scores)
    return Fidelity(r_squared(exact.calibrated, plain), _mean(covered), _mean(sizes))


def _mean(values: np.ndarray) -> float:
    return float(values.mean())
