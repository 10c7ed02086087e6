"""Scored events, as the observations that the monitor joins labels to."""

from collections.abc import Sequence

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import P_UNITS
from stream_cp.messages.internal import Observations, Source
from stream_cp.model.decider import Verdicts
from stream_cp.model.draws import audited
from stream_cp.model.model import Scored
from stream_cp.model.schema import Rows
from stream_cp.transports.base import Record


def observations_of(
    source: Source,
    records: Sequence[Record],
    ids: list[str],
    rows: Rows,
    scored: Scored,
    verdicts: Verdicts,
    now: float,
) -> Observations:
    return Observations(
        ids=np.array(ids, dtype=object),
        source=source,
        share=1.0,
        # A missing time is NaN here, and a producer's clock may run ahead of ours.
        times=np.fmin(np.array([record.time for record in records], dtype=np.float64), now),
        numbers=rows.numbers.astype(np.float32),
        categories=rows.categories,
        scores=scored.scores.astype(np.float32),
        sealed=_millionths(scored.sealed),
        p=_millionths(verdicts.p),
        top=scored.top.astype(np.int16),
        decision=verdicts.decision.astype(np.int16),
        audited=audited(ids, source.audit_share),
    )


def _millionths(p: Floats) -> Ints:
    return np.asarray((p * P_UNITS + 0.5).astype(np.int32))
