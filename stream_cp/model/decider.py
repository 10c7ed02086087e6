"""A policy applied to one model's classes: p-values in, possibilities, sets and decisions out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cp.errors import UserError, suggestion
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.belief import normalise
from stream_cp.maths.conformal import round_up
from stream_cp.maths.decisions import SET_RULES, decide
from stream_cp.model.schema import MAX_MAGNITUDE
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import TaskName

ABSTAIN = -1
REVIEW = "review"
ANY_CLASS = "*"


class Verdicts(NamedTuple):
    top: Ints
    p: Floats
    possibility: Floats
    sets: Bools
    decision: Ints
    """An index into the decider's acts, or `ABSTAIN`."""
    kept: Bools | None
    """The acts left standing, under a rule that may keep several."""


class Decider:
    def __init__(self, policy: Policy, classes: Sequence[str]) -> None:
        self.policy = policy
        self.classes = tuple(classes)
        self.deltas: Floats = policy.deltas(classes)
        rows = dict(policy.costs)
        if policy.rule == "belief" or not rows:
            # The belief rule's acts are the classes, in their order, whatever else has a cost.
            rows = {name: rows.get(name, {name: 0.0, ANY_CLASS: 1.0}) for name in classes} | rows
        if policy.review_cost is not None:
            rows[REVIEW] = {ANY_CLASS: policy.review_cost}
        self.acts = tuple(rows)
        # A class that a row does not price, such as one learnt since, costs that act's worst. The last
        # column is for a class that the model does not know, so that the index -1 finds it.
        self._costs: Floats = np.array(
            [
                [row.get(name, row.get(ANY_CLASS, max(row.values()))) for name in (*classes, ANY_CLASS)]
                for row in rows.values()
            ]
        )
        self._review = self.acts.index(REVIEW) if REVIEW in self.acts and REVIEW not in classes else ABSTAIN

    def __call__(self, top: Ints, p: Floats) -> Verdicts:
        policy, kept = self.policy, None
        possibility = self.possibility(top, p)
        sets = possibility > self.deltas
        if policy.rule == "belief":
            decision = np.where(sets.sum(axis=1) == 1, top, ABSTAIN)
        else:
            acts = decide(possibility, self.costs, policy.rule, pessimism=policy.pessimism)
            decision = np.where(acts.sum(axis=1) == 1, acts.argmax(axis=1), ABSTAIN)
            kept = acts if policy.rule in SET_RULES else None
        if policy.min_credibility:
            decision[p[np.arange(len(p)), top] < policy.min_credibility] = ABSTAIN
        return Verdicts(top, p, possibility, sets, decision, kept)

    @property
    def costs(self) -> Floats:
        """Acts × classes."""
        return self._costs[:, :-1]

    def possibility(self, top: Ints, p: Floats) -> Floats:
        possibility = normalise(p, self.policy.normalisation, top=top)
        return possibility if self.policy.normalisation == "top" else round_up(possibility)

    def reviewed(self, decision: Ints) -> Bools:
        """Which events go to a person: the abstentions, and the act "review"."""
        return np.asarray((decision == ABSTAIN) | (decision == self._review))

    def decided_class(self, decision: Ints) -> Ints:
        """The class that each decision names, or -1 where it names none."""
        named = [self.classes.index(act) if act in self.classes else -1 for act in self.acts]
        return np.array([*named, -1])[decision]

    def realised_costs(self, decision: Ints, truth: Ints) -> Floats:
        """What each decision cost. An abstention costs a review, and is NaN if a review has no price."""
        act = np.where(decision == ABSTAIN, self._review, decision)
        return np.where(act == ABSTAIN, np.nan, self._costs[act, truth])


def check_policy(policy: Policy, classes: Sequence[str], *, complete: bool = True) -> None:
    """Refuses a policy that names a class the model lacks, or leaves one of its classes without a cost."""
    priced = {f'the costs of "{act}"': row.keys() - {ANY_CLASS} for act, row in policy.costs.items()}
    for where, names in ({"--class-delta": set(policy.class_delta)} | priced).items():
        for name in names.difference(classes):
            raise UserError(f'{where}: the model has no class "{name}"; {suggestion(name, classes)}')
    if not np.isfinite(policy.review_cost or 0):
        raise UserError("--review-cost must be a finite number")
    for act, row in policy.costs.items():
        if not np.isfinite(list(row.values())).all():
            raise UserError(f'the costs of "{act}" must be finite numbers')
        if (
            (complete or not row)
            and ANY_CLASS not in row
            and (absent := [name for name in classes if name not in row])
        ):
            raise UserError(f'the act "{act}" has no cost for the class "{absent[0]}"; give one, or a "*"')


def check_task(policy: Policy, task: TaskName) -> None:
    """Refuses the settings that mean nothing for this task."""
    if task == "classification":
        if policy.threshold is not None:
            raise UserError("--threshold is for regression, and this model predicts classes")
        return
    unused = {
        "--class-delta": policy.class_delta,
        "--min-credibility": policy.min_credibility,
        "--normalisation": policy.normalisation != "top",
    }
    for flag in (flag for flag, given in unused.items() if given):
        raise UserError(f"{flag} is for classes, and this model predicts a number; leave it out")
    if policy.threshold is None and (
        policy.rule != "belief" or policy.costs or policy.review_cost is not None
    ):
        raise UserError('--rule and the costs choose between "below" and "above", so they need --threshold')
    if not abs(policy.threshold or 0) <= MAX_MAGNITUDE:
        raise UserError(f"--threshold must be a finite number, within ±{MAX_MAGNITUDE:.1e}")
