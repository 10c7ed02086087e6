"""One calibration's detectors, and the alarms that stand against it."""

from typing import Self

import msgspec
from msgspec import Struct

from stream_cp.adapt.detectors import (
    Baseline,
    ClassCoverageDetector,
    CoverageDetector,
    Detector,
    NewClassDetector,
    SetSizeDetector,
)
from stream_cp.adapt.handover import Alarm
from stream_cp.adapt.parameters import DetectorParameters
from stream_cp.adapt.segment_detector import SegmentCoverageDetector
from stream_cp.model.observations import Outcomes

_BATCH = 512
"""Detectors get at most this many outcomes at once, so that a burst of labels is judged as it unfolds."""


class _Standing(Struct):
    """Its numbers are counts of the calibration's outcomes."""

    alarm: Alarm
    began: int
    last_found: int
    lapses: int = 0


class CalibrationMonitor(Struct):
    """An outcome tests only the calibration that scored it, so a new calibration starts with no evidence."""

    model: str
    """The latest version that was seen to use this calibration."""
    new_classes: NewClassDetector
    coverage: CoverageDetector
    classes: ClassCoverageDetector
    sizes: SetSizeDetector
    labels: int = 0
    standing: dict[str, _Standing] = {}
    segments: SegmentCoverageDetector = msgspec.field(default_factory=SegmentCoverageDetector)

    @classmethod
    def start(cls, model: str, classes: int, parameters: DetectorParameters) -> Self:
        return cls(
            model,
            NewClassDetector(),
            CoverageDetector.start(parameters),
            ClassCoverageDetector.start(classes, parameters),
            SetSizeDetector.start(parameters),
        )

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Those that stand, with each onset counted back from the latest outcome."""
        return tuple(
            msgspec.structs.replace(entry.alarm, onset=self.labels - entry.began)
            for entry in self.standing.values()
        )

    def learn(self, outcomes: Outcomes, baseline: Baseline) -> list[Alarm]:
        """Returns the alarms that these outcomes newly raise. An alarm that stands already is not raised again."""
        batches = (outcomes[start : start + _BATCH] for start in range(0, len(outcomes), _BATCH))
        return [alarm for batch in batches for alarm in self._learn(batch, baseline)]

    def _learn(self, outcomes: Outcomes, baseline: Baseline) -> list[Alarm]:
        self.labels += len(outcomes)
        raised, now = [], self.labels
        detectors: tuple[Detector[Outcomes], ...] = (
            self.new_classes,
            self.coverage,
            self.segments,
            *([self.classes] if outcomes.source.task == "classification" else []),
            self.sizes,
        )
        for detector in detectors:
            if (finding := detector.update(outcomes, baseline)) is None:
                continue
            # When coverage has fallen, a failing class and growing sets have the same cause.
            implied = "coverage" in self.standing and detector.kind in ("class-coverage", "set-size")
            if detector.kind not in self.standing and not implied:
                raised.append(Alarm(detector.kind, outcomes.source.calibration, *finding))
                self.standing[detector.kind] = _Standing(raised[-1], now - finding.onset, now - finding.onset)
            if entry := self.standing.get(detector.kind):
                entry.lapses = now + max(baseline.parameters.alarm_lifetime, 4 * (now - entry.last_found))
                entry.last_found = now
        self.standing = {kind: entry for kind, entry in self.standing.items() if now < entry.lapses}
        return raised
