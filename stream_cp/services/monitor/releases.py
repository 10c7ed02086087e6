"""From what the join releases to the outcomes that count, given what silence means and what was audited."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Bools, Texts
from stream_cp.messages.internal import Observations
from stream_cp.services.monitor.join import Release
from stream_cp.settings.labels import Monitoring

_MOST_BLOCKS = 16


class Reading(NamedTuple):
    """A release, with silence filled in."""

    observations: Observations
    labels: Texts
    previous: Texts
    eligible: Bools
    """The rows that may count: with an audit share, the audited ones."""
    labelled: Bools
    counted_before: Bools


def merged(releases: Iterable[Release]) -> Iterator[Release]:
    """Neighbours of one source as one release, as a slow stream comes in many small blocks."""
    for _, run in itertools.groupby(releases, lambda release: (release.observations.kind, release.first)):
        while parts := list(itertools.islice(run, _MOST_BLOCKS)):
            observations, labels, previous, first = zip(*parts, strict=True)
            whole = Observations.concatenate(observations)
            release = Release(whole, np.concatenate(labels), np.concatenate(previous), first[0])
            # A scorer's batch holds one partition after another, which is not the order of the events.
            if (np.diff(whole.times) < 0).any():
                order = np.argsort(whole.times, kind="stable")
                release = Release(whole[order], release.labels[order], release.previous[order], release.first)
            yield release


def read(release: Release, settings: Monitoring) -> Reading:
    observations, labels, previous, first = release
    eligible = np.ones(len(observations), dtype=bool)
    if settings.unlabelled != "ignore":
        predicted = np.array(observations.source.classes, dtype=object)[observations.top]
        silence = (
            np.full(len(labels), settings.silent_class, dtype=object) if settings.silent_class else predicted
        )
        labels = np.where(present(labels), labels, silence)
        if not first:
            previous = np.where(present(previous), previous, silence)
    elif observations.source.audit_share:
        eligible = observations.audited
    labelled = eligible & present(labels) & (labels != previous)
    return Reading(observations, labels, previous, eligible, labelled, labelled & present(previous))


def present(labels: Texts) -> Bools:
    return np.asarray(np.not_equal(labels, np.array(None)))
