"""The guard against labels that have become all one class, as they do when a default value or a join breaks upstream.

A loop that learnt from them would become a constant model, and would report perfect coverage. But a stream can also
bring one class for a long while. The model's own predictions tell the two apart: if the events had changed, the
predictions would have gathered on some class too. So labels count as stuck when nearly all of them name one class,
many labels of the other classes are overdue, and the predictions are as mixed as ever.
"""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct, field

from stream_cp.maths.arrays import Texts

_OVERDUE = 50
"""The labels of other classes that must be overdue. With two equally common classes, that takes 100 labels."""
_OTHER_LABEL_COST = 20
"""A label of another class cancels this many overdue ones, so a run lasts while under a twentieth of them come."""
_MOST_OVERDUE = 20 * _OTHER_LABEL_COST
"""With this limit, 20 labels of other classes end a run of any length, and a stray one does not."""
_GATHERED = 0.25
"""Predictions have gathered on a class if its share has gone this far from its usual value towards all."""
_MEMORY = 2000
"""The labels that the usual shares are remembered for."""
_BATCH = 100
"""Labels are counted this many at a time, so that a run is seen even within one large batch."""


class _Counts(Struct):
    labels: dict[str, float] = {}
    predictions: dict[str, float] = {}
    total: float = 0.0

    def add(self, other: "_Counts") -> None:
        for own, more in ((self.labels, other.labels), (self.predictions, other.predictions)):
            for name, count in more.items():
                own[name] = own.get(name, 0) + count
        self.total += other.total

    def fade(self, memory: int) -> None:
        """Scales the counts down to `memory` labels once they are twice that, and drops names that hardly came."""
        if (factor := memory / self.total) < 0.5:
            self.labels, self.predictions = (
                {name: factor * count for name, count in counts.items() if count > 1}
                for counts in (self.labels, self.predictions)
            )
            self.total = memory


class StuckLabels(Struct):
    usual: _Counts = field(default_factory=_Counts)
    """Of the labels before the run."""
    run: _Counts = field(default_factory=_Counts)
    """Of the labels since one class began to take nearly all of them."""
    latest: _Counts = field(default_factory=_Counts)
    """Of the end of that run. A model that learns it predicts one class and then another, which in sum looks mixed."""
    name: str | None = None
    """The class of the run, or None if there is no run."""
    overdue: float = 0.0
    evidence: str | None = None
    """While the labels count as stuck, what shows it."""

    def add(self, labels: Texts, predictions: Texts, classes: int, confirmed: Collection[str]) -> None:
        """Takes in labels, and the top class that each one's event got. A run of a `confirmed` class is real."""
        for start in range(0, len(labels), _BATCH):
            names, tops = (column[start : start + _BATCH].tolist() for column in (labels, predictions))
            self._add(_Counts(dict(Counter(names)), dict(Counter(tops)), len(names)), classes, confirmed)

    def _add(self, batch: _Counts, classes: int, confirmed: Collection[str]) -> None:
        name = self.name = self.name or max(batch.labels, key=batch.labels.__getitem__)
        own, usual = batch.labels.get(name, 0), self._usual_share(self.usual.labels, name, classes)
        change = own * (1 - usual) - _OTHER_LABEL_COST * (batch.total - own)
        self.overdue = min(self.overdue + change, _MOST_OVERDUE)
        self.run.add(batch)
        self.latest.add(batch)
        self.latest.fade(_BATCH)
        if self.overdue <= 0 or name in confirmed:
            # Stuck labels say nothing of what is usual.
            self.usual.add(self.run if self.evidence is None or name in confirmed else batch)
            self.usual.fade(_MEMORY)
            self.run, self.latest = _Counts(), _Counts()
            self.name, self.overdue, self.evidence = None, 0.0, None
        elif self.evidence is None and self.overdue >= _OVERDUE and not self._gathered(classes):
            total = self.run.total
            self.evidence = (
                f"the labels have become all one class: {self.run.labels[name]:,.0f} of the last {total:,.0f} were "
                f'"{name[:80]}", which the model predicted for {self.run.predictions.get(name, 0) / total:.0%} of '
                "those events"
            )

    def _gathered(self, classes: int) -> bool:
        for counts in (self.run, self.latest):
            for name, count in counts.predictions.items():
                usual = self._usual_share(self.usual.predictions, name, classes)
                if count / counts.total > usual + _GATHERED * (1 - usual):
                    return True
        return False

    def _usual_share(self, counts: dict[str, float], name: str, classes: int) -> float:
        """By Laplace's rule, so that before any label the classes are equally common."""
        return (counts.get(name, 0) + 1) / (self.usual.total + classes)
