"""Reads the latest events and labels as the services would, and says how many are understood and how many join."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from stream_cp.adapt.predictor import Predictor
from stream_cp.checks.envelopes import Survey, suggestions
from stream_cp.checks.finding import Finding, Level
from stream_cp.messages.codec import Codec
from stream_cp.messages.envelopes import FILTERED
from stream_cp.messages.events import EventReader
from stream_cp.messages.labels import LabelReader
from stream_cp.model.schema import Rows
from stream_cp.model.spelling import as_classes, renamed
from stream_cp.model.strangeness import unusual_values
from stream_cp.settings.labels import LabelFormat, Monitoring
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Admin, Record, Transport, partitions_of

EVENTS, LABELS = 20_000, 1000
"""The sizes of the samples. Labels come late, so their events must be sought further back."""
_MOST_BYTES, _MOST_SECONDS = 200_000_000, 20.0


class Sample(NamedTuple):
    records: list[Record]
    whole: bool
    """Whether it is all that the topic holds."""


def latest(transport: Transport, admin: Admin, topic: str, count: int) -> Sample:
    """About so many records, in equal parts from the end of each partition. It joins no group."""
    if not (partitions := partitions_of(admin.describe([topic]))):
        return Sample([], whole=True)
    first, ends = admin.offsets(partitions, "earliest"), admin.offsets(partitions, "stable")
    fits = sum(ends[each] - first[each] for each in partitions) <= count
    start = first if fits else {p: max(first[p], ends[p] - count // len(partitions) - 1) for p in partitions}
    records, size, deadline = list[Record](), 0, time.monotonic() + _MOST_SECONDS
    with closing(transport.reader([topic], start)) as reader:
        while (
            reader.behind() and len(records) <= count and size < _MOST_BYTES and time.monotonic() < deadline
        ):
            records += (batch := reader.poll(1000, 0.1))
            size += sum(len(record.value or b"") for record in batch)
        return Sample(records, fits and not reader.behind())


def check_samples(
    events: Sample,
    labels: Sample,
    predictor: Predictor,
    format: EventFormat,
    label_format: LabelFormat,
    settings: Monitoring,
    codec: Codec,
) -> Iterator[Finding]:
    read = EventReader(predictor.model.schema, format, codec).read(events.records)
    found, _, rejected, skipped = (
        LabelReader(label_format, codec)
        .read(labels.records, time.time())
        .for_task(predictor.model.schema.task, settings.label_map)
    )
    one_topic = bool(events.records and labels.records) and events.records[0].topic == labels.records[0].topic
    of_events, of_labels = Survey(events.records, codec), Survey(labels.records, codec)
    understood = _understood("events", len(events.records), read.rejected, read.skipped)
    if of_events.only_snapshot and not read.ids and not read.rejected:
        understood = Finding(
            "events", "warning", "the sample has only rows of a snapshot, which the filter skips"
        )
    yield understood
    if absent := _absent_features(predictor, read.rows):
        yield Finding("events", "warning", f"no sampled event has a value for {_some(absent)}")
    for warning in islice(unusual_values(predictor.model, read.rows), 10):
        yield Finding("values", "warning", warning)
    yield _understood("labels", len(labels.records), rejected, skipped)
    yield from suggestions(
        of_events, of_labels, format, label_format, predictor.model.classes, one_topic=one_topic
    )
    names = set(as_classes(renamed(found.names, settings.label_map), predictor.model.classes).tolist())
    if settings.join == "once" and len(set(read.ids)) < 0.75 * len(read.ids):
        text = f"the {len(read.ids):,} sampled events have only {len(set(read.ids)):,} ids"
        yield Finding(
            "ids",
            "warning",
            f"{text}; give --join latest if an id is scored many times, or else --event-filter",
        )
    if not predictor.model.schema.regression and (unknown := sorted(names - set(predictor.model.classes))):
        text = f"they name {_some(unknown)}, which the model lacks; check the labels' spelling, and any --label-map"
        yield Finding("labels", "warning", text)
    if read.ids and found.ids:
        yield _joined(read.ids, found.ids, whole=events.whole)
    elif found.ids and not events.records:
        yield Finding(
            "ids", "warning", "there are labels, and no events for them to join; check --events-topic"
        )


def _understood(
    subject: str, count: int, rejected: Sequence[tuple[Record, str]], skipped: Counter[str]
) -> Finding:
    if not count:
        return Finding(subject, "warning", "the topic holds none yet, so their format was not checked")
    wanted = count - skipped.total()
    text = f"{wanted - len(rejected):,} of the latest {count:,} would be understood"
    if skipped:
        text += f", {skipped.total():,} would be skipped ({', '.join(f'{n:,} {why}' for why, n in skipped.items())})"
    if not wanted:
        advice = "; in a filter, write text as 'c' and a number as `5`" * (FILTERED in skipped)
        # Labels come late, so a topic may rightly have none yet.
        return Finding(subject, "error" if subject == "events" and advice else "warning", text + advice)
    if not rejected:
        return Finding(subject, "ok", text)
    cause = Counter(cause for _, cause in rejected).most_common(1)[0][0]
    level: Level = "error" if 2 * len(rejected) > wanted else "warning"
    return Finding(subject, level, f"{text}, and the rest would be dead letters, such as: {cause}")


def _absent_features(predictor: Predictor, rows: Rows) -> list[str]:
    def absent(is_string: bool, span: slice) -> bool:
        if is_string:
            return not any(rows.categories[:, span].ravel().tolist())
        return bool(np.isnan(rows.numbers[:, span]).all())

    return [
        each.name
        for each, span in predictor.model.schema.layout()
        if len(rows) and absent(each.is_string, span)
    ]


def _joined(event_ids: Sequence[str], label_ids: Sequence[str], *, whole: bool) -> Finding:
    known = set(event_ids)
    joined = sum(id in known for id in label_ids)
    text = f"{joined:,} of {len(label_ids):,} labels would join one of the {len(event_ids):,} sampled events"
    if 2 * joined >= len(label_ids):
        return Finding("ids", "ok", text)
    stray = next(id for id in label_ids if id not in known)
    text += f'; an event has the id "{event_ids[0][:80]}", and a label has "{stray[:80]}"'
    if whole:
        return Finding(
            "ids", "warning" if joined else "error", f"{text}; check --id-from and --label-id-from"
        )
    return Finding(
        "ids", "warning", f"{text}; check --id-from, unless the labels are for events older than the sample"
    )


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name[:80]}"' for name in names[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown
