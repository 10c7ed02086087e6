"""Moves each segment's offsets after its labels, so that its coverage holds while the stream drifts.

An offset is a settled part, which starts at the calibration's value, and a part in proportion to the segment's debt:
its misses beyond the level's share. The second acts at once. The first slowly takes it over, so that the debt is repaid
and does not merely stop growing. Both are in the log-odds of p-values, so they pass from one model to the next.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from stream_cp.adapt.parameters import SegmentParameters
from stream_cp.adapt.segment_index import SegmentIndex
from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.segments import chance, log_odds
from stream_cp.maths.tracking import at_levels
from stream_cp.model.observations import Outcomes
from stream_cp.model.segments import SegmentOffsets, class_shifts


class TrackedSegments(Struct):
    """Each array has a row for each segment."""

    index: SegmentIndex
    levels: np.ndarray
    settled: np.ndarray
    debts: np.ndarray
    shares: np.ndarray
    """Of the recent labels."""
    delta: float
    class_shifts: np.ndarray
    others: np.ndarray
    """A row for each column: the calibration's offsets for its small values, from which a new segment starts."""

    @classmethod
    def start(cls, calibrated: SegmentOffsets) -> Self:
        count = len(calibrated.keys)
        settled, others = np.split(calibrated.offsets, [count])
        index, rest = SegmentIndex(list(calibrated.keys)), (calibrated.delta, calibrated.class_shifts, others)
        return cls(index, calibrated.levels, settled, np.zeros_like(settled), np.zeros(count), *rest)

    def learn(self, outcomes: Outcomes, delay: float, parameters: SegmentParameters) -> None:
        """`delay` is the feedback delay, in labels. No offset could cover a class that the model lacks."""
        policy, classes = outcomes.source.policy, outcomes.source.classes
        if outcomes.segments is None or not len(outcomes := outcomes[outcomes.truth >= 0]):
            return
        assert outcomes.segments is not None
        self._include(policy.delta)
        self.delta, self.class_shifts = policy.delta, class_shifts(policy.deltas(classes), policy.delta)
        members = self.index.members(outcomes.segments)
        new_columns = [column for column, _ in self.index.keys[len(self.settled) :]]
        self.settled = np.vstack([self.settled, self.others[new_columns]])
        self.debts, self.shares = map(self.index.grown, (self.debts, self.shares))
        allowed = chance(log_odds(self.levels) - self.class_shifts[outcomes.truth, None])
        missed = outcomes.p[:, None] <= allowed * P_UNITS + 1e-6
        sums = self.index.sums(members, np.column_stack([missed - allowed, np.ones(len(outcomes))]))
        excess, labels = sums[:, :-1], sums[:, -1]
        weight = min(len(outcomes) / max(delay, parameters.share_memory), 1)
        self.shares = self.shares + weight * (labels / len(outcomes) - self.shares)
        gains = self._gains(members.shape[1], delay, parameters)
        least, most = parameters.bounds
        debts = np.maximum(self.debts + excess, -parameters.most_credit / gains)
        self.debts = np.minimum(debts, (most - self.settled) / gains)
        # This rate damps the loop critically: any faster, and the offset would overshoot.
        rate = parameters.settling * gains * self.levels * (1 - self.levels) * labels[:, None]
        self.settled = np.clip(self.settled + np.minimum(rate, 1) * gains * self.debts, least, most)

    def offsets(
        self, calibrated: SegmentOffsets, delay: float, parameters: SegmentParameters
    ) -> SegmentOffsets:
        """Under Mondrian each class has a tracker of its own, so the classes need no correction here."""
        tracked = self.settled + self._gains(len(self.others), delay, parameters) * self.debts
        offsets = np.vstack([tracked, self.others])
        classes = np.zeros_like(self.class_shifts), self.class_shifts
        return SegmentOffsets(
            calibrated.origin, list(self.index.keys), [], self.levels, self.delta, offsets, *classes
        )

    def _gains(self, columns: int, delay: float, parameters: SegmentParameters) -> Floats:
        """Segments × levels: the log-odds that one miss is worth. Late labels lower it, or the offsets would swing.

        One miss moves a segment of each column, so their gains add up.
        """
        variance = np.outer(columns * delay * self.shares, self.levels * (1 - self.levels))
        return np.asarray(1 / np.maximum(parameters.round_trips * variance, 1 / parameters.gain))

    def _include(self, delta: float) -> None:
        if delta not in self.levels:
            grid = np.union1d(self.levels, [delta])
            self.settled, self.debts, self.others = (
                at_levels(table, self.levels, grid) for table in (self.settled, self.debts, self.others)
            )
            self.levels = grid
