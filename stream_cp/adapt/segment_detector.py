"""Finds a segment whose coverage has fallen while that of the other events has not."""

from typing import ClassVar

import numpy as np
from msgspec import Struct, field

from stream_cp.adapt.detectors import Baseline, Finding
from stream_cp.adapt.segment_index import SegmentIndex
from stream_cp.maths.drift import NO_EVIDENCE, miss_returns, worst_miss_rate
from stream_cp.model.observations import Outcomes
from stream_cp.model.segments import segment_rows_needed


class SegmentCoverageDetector(Struct):
    """Bets on each segment's misses at δ, against the worst rate that bad luck in its calibration rows could give."""

    kind: ClassVar[str] = "segment-coverage"
    index: SegmentIndex = field(default_factory=SegmentIndex)
    evidence: np.ndarray | None = None
    """Segments × bets."""
    run: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """Counted since each segment's evidence began to grow: its labels and misses, and those of all events."""

    def update(self, batch: Outcomes, baseline: Baseline) -> Finding | None:
        if batch.segments is None or baseline.segments is None:
            return None
        parameters, index, known = baseline.parameters, self.index, batch.truth >= 0
        odds, members = parameters.class_odds, index.members(batch.segments[known])
        evidence = np.zeros((0, len(odds))) if self.evidence is None else self.evidence
        self.evidence, missed = index.grown(evidence, NO_EVIDENCE), baseline.depths(batch)[known] > 0
        if not index.keys:
            return None
        labels, misses = index.sums(members, np.column_stack([np.ones(len(missed)), missed])).T
        rates, present = self._worst_rates(baseline), np.flatnonzero(labels)
        on_cover, on_miss = miss_returns(rates[present, None], odds)
        count, lost = labels[present, None], misses[present, None]
        self.evidence[present] = np.logaddexp(self.evidence[present], np.log(count))
        self.evidence[present] += (count - lost) * on_cover + lost * on_miss
        run = index.grown(self.run) + np.column_stack(
            np.broadcast_arrays(labels, misses, len(missed), missed.sum())
        )
        self.run = run * (run[:, 1] > rates * run[:, 0])[:, None]

        own, own_misses, every, every_miss = self.run.T
        # If the other events fail too, the fall is not this segment's, and the detector for the whole names it.
        others, other_misses = every - own, every_miss - own_misses
        at_least = own_misses - parameters.segment_errors * np.sqrt(own_misses)
        alone = (others > 0) & (at_least * others >= parameters.segment_ratio * other_misses * own)
        strength = np.where(alone, self.evidence.max(axis=1), NO_EVIDENCE)
        # Each event bets in one segment of each column.
        if strength[worst := int(strength.argmax())] < baseline.evidence_needed(
            self.kind, len(odds) * members.shape[1]
        ):
            return None
        column, value = index.keys[worst]
        seen = (
            f'before tracking, raw coverage where "{baseline.segment_columns[column]}" is "{value[:80]}" was '
            f"{1 - own_misses[worst] / own[worst]:.3f} over its last {own[worst]:.0f} labels, against "
            f"{1 - other_misses[worst] / others[worst]:.3f} elsewhere"
        )
        finding = Finding(seen, f"at least {1 - rates[worst]:.3f}", int(every[worst]))
        self.evidence[worst], self.run[worst] = NO_EVIDENCE, 0
        return finding

    def _worst_rates(self, baseline: Baseline) -> np.ndarray:
        """A segment that has no calibration of its own is held to what the smallest one could promise."""
        assert baseline.segments is not None
        delta, known = (
            baseline.levels[:, 0].max(),
            dict(zip(baseline.segments.keys, baseline.segments.rows, strict=True)),
        )
        rows = [known.get(key, segment_rows_needed(delta)) for key in self.index.keys]
        return worst_miss_rate(rows, delta, baseline.parameters.calibration_risk / max(len(known), 1))
