"""The cheapest repair: a new seal for the same student, from the scores that it gave as it served.

Each of those scores was given before its label was known, so they hold even for a network that keeps learning.
"""

import secrets
from dataclasses import replace

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import rows_needed
from stream_cp.model.decider import Decider
from stream_cp.model.schema import class_indices
from stream_cp.model.seal import Seal, Table
from stream_cp.services.monitor.watch import family
from stream_cp.services.recalibrator.challenger import Challenger, Scene

_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 100, 20
_SLACK_ROWS = 2000


class Served:
    """The window's rows that were scored under the champion's seal, of the classes that it knows."""

    def __init__(self, scene: Scene, start: int = 0) -> None:
        model, span = scene.model, scene.window.span(start)
        truth = class_indices(span.labels, model.classes)
        rows = np.flatnonzero((span.seal == model.seal.id) & (truth >= 0))
        self._scene, self._seal = scene, model.seal
        self._deltas = Decider(scene.policy, model.classes).deltas[: len(model.seal.rows)]
        self._positions = scene.window.end - len(truth) + rows
        self._scores: Floats = span.score[rows].astype(np.float64)
        self._groups: Ints = truth[rows] * model.seal.mondrian

    def since(self, position: int) -> int:
        return int((self._positions >= position).sum())

    def enough(self, onset: int) -> bool:
        return self.since(onset) >= max(_FEWEST_ROWS, 2 * rows_needed(self._deltas.max()))

    def miss_ratio(self, onset: int, seal: Seal | None = None) -> float:
        """The misses since a position, for each that δ allows."""
        thresholds = (seal or self._seal).thresholds(self._deltas).diagonal()
        recent = self._positions >= onset
        groups = self._groups[recent]
        return float((self._scores[recent] > thresholds[groups]).sum() / self._deltas[groups].sum())

    def seal(self, onset: int) -> Seal:
        """A class with few rows since the onset takes earlier ones too, or else keeps its table."""
        old, tables = self._seal, []
        # Scores may have travelled as float32.
        slack = self._scene.model.student.slack + 1e-5
        for group, needed in enumerate(map(rows_needed, self._deltas)):
            mine = self._groups == group
            recent = int((self._positions[mine] >= onset).sum())
            scores = self._scores[mine][-max(recent, needed + 1, _FEWEST_OF_A_CLASS) :]
            kept = Table(old.knots[group].tolist(), old.p[group].tolist(), old.rows[group])
            tables.append(Table.of_scores(scores, slack) if len(scores) >= needed else kept)
        knots, p = tuple(np.array(t.knots) for t in tables), tuple(np.array(t.p) for t in tables)
        return Seal(f"{family(old)}-{secrets.token_hex(4)}", knots, p, tuple(table.rows for table in tables))

    def challenger(self, onset: int, reason: str) -> Challenger:
        scene, seal = self._scene, self.seal(onset)
        # Rows that the student has since learnt were scored by its forebears, and only tracking covers that.
        own = self._positions[-max(sum(seal.rows), 1) :][0] >= scene.unlearnt
        return Challenger(
            step="seal",
            reason=reason,
            model=replace(scene.model, seal=seal),
            guarantee="seal" if own else "tracking",
            unlearnt=scene.unlearnt,
            quality={"calibration_rows": sum(seal.rows)},
        )


def tightened(scene: Scene) -> Challenger | None:
    """A new seal in place of one that was made in worse times, and would now hide a drift from the alarms."""
    start = scene.window.end - max(_SLACK_ROWS, 8 * scene.pace())
    served = Served(scene, start)
    if served.since(start) * scene.policy.delta < 50:
        return None
    ratio = served.miss_ratio(start)
    # Where scores tie, any seal is cautious, and a new one would be no better.
    if ratio > 0.5 or served.miss_ratio(start, served.seal(start)) < 0.8:
        return None
    return served.challenger(start, f"the seal had grown slack, with {ratio:.0%} of the misses that δ allows")
