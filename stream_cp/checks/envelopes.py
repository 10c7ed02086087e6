"""Suggests the flags for a topic whose messages are in an envelope."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from stream_cp.checks.finding import Finding
from stream_cp.messages.codec import Codec
from stream_cp.messages.envelopes import Skipped, Unwrapped, Unwrapper, connect_value, recognise
from stream_cp.messages.values import BadMessage, text
from stream_cp.model.schema import class_indices
from stream_cp.settings.labels import LabelFormat
from stream_cp.settings.scoring import Envelope, EventFormat
from stream_cp.transports.base import Record

_MESSAGES = 500


def of_events(
    records: Sequence[Record], format: EventFormat, codec: Codec, *, has_labels: bool
) -> Iterator[Finding]:
    """`has_labels` is for a topic that carries the labels too."""
    if (envelope := _envelope(records, codec)) is None:
        return
    flags = ["--envelope", envelope] * (format.envelope != envelope)
    if format.id_from == EventFormat().id_from:
        flags += _id_flags("--id-from", records, envelope, codec)
    if has_labels and envelope == "debezium" and format.event_filter is None:
        flags += ["--event-filter", "op == 'c'"]
    yield from _suggestion("events", envelope, flags)


def of_labels(
    records: Sequence[Record], format: LabelFormat, codec: Codec, classes: Sequence[str], *, has_events: bool
) -> Iterator[Finding]:
    if (envelope := _envelope(records, codec)) is None:
        return
    flags = ["--label-envelope", envelope] * (format.label_envelope != envelope)
    if format.label_id_from == LabelFormat().label_id_from:
        flags += _id_flags("--label-id-from", records, envelope, codec)
    messages = [message for _, message in _opened(records, envelope, codec)]
    if not any(format.label_from in message.fields for message in messages) and format.label_from == "label":
        flags += ["--label-from", _label_field(messages, classes) or "FIELD"]
    if has_events and envelope == "debezium" and format.label_filter is None:
        flags += ["--label-filter", "op == 'u'"]
    yield from _suggestion("labels", envelope, flags)


def _suggestion(subject: str, envelope: Envelope, flags: list[str]) -> Iterator[Finding]:
    if flags:
        # The filters hold single quotes, which are easier to read within double ones.
        words = (f'"{word}"' if word.startswith("op == ") else shlex.quote(word) for word in flags)
        yield Finding(subject, "warning", f"they are in the envelope {envelope}, so try {' '.join(words)}")


def _envelope(records: Sequence[Record], codec: Codec) -> Envelope | None:
    found = Counter[Envelope | None]()
    for record in records[-_MESSAGES:]:
        with suppress(BadMessage):
            found[recognise(codec.parse(record), record.headers)] += 1
    return found.most_common(1)[0][0] if found else None


def _opened(
    records: Sequence[Record], envelope: Envelope, codec: Codec
) -> Iterator[tuple[Record, Unwrapped]]:
    unwrap = Unwrapper(envelope, None, codec)
    for record in records[-_MESSAGES:]:
        with suppress(BadMessage, Skipped):
            yield record, unwrap(record)


def _id_flags(flag: str, records: Sequence[Record], envelope: Envelope, codec: Codec) -> list[str]:
    """Debezium's key is the table's primary key, which makes the best id."""
    for record, message in _opened(records, envelope, codec):
        key = None
        with suppress(BadMessage):
            key = connect_value(record.key or b"", codec)[0]
        if isinstance(key, dict) and key and key.keys() <= message.fields.keys():
            return [] if list(key) == ["id"] else [word for name in key for word in (flag, name)]
        if "id" in message.fields:
            return []
        return [flag, "@header:ce_id" if envelope == "cloudevents" and flag == "--id-from" else "@key"]
    return []


def _label_field(messages: Sequence[Unwrapped], classes: Sequence[str]) -> str | None:
    """The field that holds the model's classes and little else. One that is sometimes empty is the likelier."""
    merits = {}
    for name in dict.fromkeys(name for message in messages for name in message.fields):
        with suppress(BadMessage):
            found = [value for message in messages if (value := text(message.fields.get(name), name))]
            if found and (class_indices(np.array(found, dtype=object), classes) >= 0).mean() > 0.9:
                merits[name] = len(found) < len(messages), len(set(found))
    return max(merits, key=merits.__getitem__, default=None)
