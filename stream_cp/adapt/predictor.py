"""The one path from rows to answers: encode, score, read p-values, cut the set, and decide."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import P_UNITS, round_up
from stream_cp.maths.tracking import tracked_p_values
from stream_cp.model.bundle import Bundle
from stream_cp.model.decider import Decider, Verdicts, check_policy
from stream_cp.model.draws import Salt, audited, uniform
from stream_cp.model.model import Model, Scored
from stream_cp.model.observations import Observations, Source
from stream_cp.model.schema import Rows
from stream_cp.settings.policy import Policy


class Thresholds(msgspec.Struct, frozen=True):
    """Tracked score thresholds for one calibration: a row for each group, and a column for each rising level."""

    calibration: str = msgspec.field(name="seal")
    revision: int
    levels: np.ndarray
    scores: np.ndarray


class Answers(NamedTuple):
    """A batch of events with their answers, as columns."""

    ids: Sequence[str]
    rows: Rows
    scored: Scored
    verdicts: Verdicts
    revision: int
    """The revision of the thresholds that were used, or 0 for the calibration table alone."""

    def observations(self, source: Source, times: Floats, share: float = 1.0) -> Observations:
        """What the monitor needs of these events, or of a share of them that is picked by a hash of the id."""
        observations = Observations(
            ids=np.array(self.ids, dtype=object),
            source=source,
            share=share,
            times=times,
            numbers=self.rows.numbers,
            categories=self.rows.categories,
            scores=self.scored.scores.astype(np.float32),
            calibrated=_millionths(self.scored.calibrated),
            p=_millionths(self.verdicts.p),
            top=self.scored.top.astype(np.int16),
            decision=self.verdicts.decision.astype(np.int16),
            audited=audited(self.ids, source.audit_share),
        )
        return observations if share >= 1 else observations[uniform(self.ids, Salt.SAMPLE) < share]


class Predictor:
    """A model with its decision settings. It cannot be made if the model could not honour them."""

    def __init__(self, model: Model, policy: Policy, version: str = "") -> None:
        if policy.class_delta and not model.calibration.mondrian:
            raise UserError(
                "--class-delta needs a model that is calibrated for each class; train with it, or with --mondrian"
            )
        self.model, self.version = model, version
        self.decider = Decider(policy, model.classes)

    @classmethod
    def of(cls, bundle: Bundle, overrides: Mapping[str, Any]) -> Self:
        """With the bundle's own decision settings, but for those that the user gave."""
        # A class that a repair has added need not have a cost.
        complete = bundle.manifest.parent is None
        check_policy(Policy(**overrides), bundle.model.classes, complete=complete)
        return cls(bundle.model, msgspec.structs.replace(bundle.manifest.policy, **overrides), bundle.version)

    def __call__(self, rows: Rows, ids: Sequence[str], tracked: Iterable[Thresholds] = ()) -> Answers:
        """Of the tracked thresholds it uses those of its own calibration, if they are among them."""
        scored = self.model(rows, ids)
        p, revision = scored.calibrated, 0
        for thresholds in tracked:
            if thresholds.calibration == self.model.calibration.id:
                p = round_up(tracked_p_values(scored.scores, thresholds.levels, thresholds.scores))
                revision = thresholds.revision
        return Answers(ids, rows, scored, self.decider(scored.top, p), revision)

    def source(self, revision: int, audit_share: float = 0.0) -> Source:
        model = self.model
        return Source(
            self.version, model.calibration.id, revision, model.classes, self.decider.policy, audit_share
        )


def _millionths(p: Floats) -> Ints:
    return np.asarray((p * P_UNITS + 0.5).astype(np.int32))
