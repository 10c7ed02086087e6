"""Suggests the flags for topics whose messages are in an envelope."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from stream_cp.checks.finding import Finding
from stream_cp.messages.codec import Codec
from stream_cp.messages.envelopes import Skipped, Unwrapper, connect_value, recognise
from stream_cp.messages.values import BadMessage, text
from stream_cp.model.schema import class_indices
from stream_cp.settings.labels import LabelFormat
from stream_cp.settings.scoring import Envelope, EventFormat
from stream_cp.transports.base import Record

_MESSAGES = 500
_KIND_FIELDS = {"debezium": "op", "connect": "__op", "cloudevents": "type"}
"""The field by which a filter can tell an event from its label."""
_ID_NAME = re.compile(r"(^|_)(?i:id|key|number)$|[a-z]I[dD]$")


class _Message(NamedTuple):
    fields: dict[str, Any]
    key: Any
    """The key as a record, if it is one."""
    kind: str | None


class Survey:
    """What a topic's latest messages show of their envelope."""

    def __init__(self, records: Sequence[Record], codec: Codec) -> None:
        # A regular step could fall on only one kind of message, where events and labels alternate.
        records = [
            records[at] for at in sorted(np.random.default_rng(0).permutation(len(records))[:_MESSAGES])
        ]
        found = Counter[Envelope | None]()
        for record in records:
            with suppress(BadMessage):
                found[recognise(codec.parse(record), record.headers)] += 1
        self.envelope = found.most_common(1)[0][0] if found else None
        self.messages = list(_opened(records, self.envelope, codec)) if self.envelope else []

    @property
    def only_snapshot(self) -> bool:
        return {message.kind for message in self.messages} == {"r"}

    def id_places(self, otherwise: str) -> list[str]:
        """Debezium's key is the table's primary key, which makes the best id."""
        if not self.messages:
            return ["id"]
        fields, key, _ = self.messages[0]
        if isinstance(key, dict) and key and key.keys() <= fields.keys():
            return list(key)
        in_all = [name for name in fields if all(name in message.fields for message in self.messages)]
        return ["id"] if "id" in in_all else [next(filter(_ID_NAME.search, in_all), otherwise)]

    def label_field(self, classes: Sequence[str]) -> str | None:
        """The field that holds the model's classes and little else. One that is sometimes empty is the likelier."""
        merits = {}
        for name in dict.fromkeys(name for message in self.messages for name in message.fields):
            with suppress(BadMessage):
                found = [
                    value for message in self.messages if (value := text(message.fields.get(name), name))
                ]
                if found and (class_indices(np.array(found, dtype=object), classes) >= 0).mean() > 0.9:
                    merits[name] = len(found) < len(self.messages), len(set(found))
        return max(merits, key=merits.__getitem__, default=None)

    def filter(self, label_field: str | None, *, for_labels: bool) -> str | None:
        """For a topic that carries both events and labels."""
        kinds = Counter(
            message.kind
            for message in self.messages
            if message.kind and (message.fields.get(label_field or "") is not None) == for_labels
        )
        if not self.envelope or not any(message.kind for message in self.messages):
            return None
        if self.envelope != "cloudevents":
            return f"{_KIND_FIELDS[self.envelope]} == '{'u' if for_labels else 'c'}'"
        return f"type == '{kinds.most_common(1)[0][0]}'" if kinds else None


def suggestions(
    events: Survey,
    labels: Survey,
    format: EventFormat,
    label_format: LabelFormat,
    classes: Sequence[str],
    *,
    one_topic: bool,
) -> Iterator[Finding]:
    """A flag that the user has given is not suggested again, except a wrong envelope."""
    label_field = labels.label_field(classes)
    flags: list[tuple[str, str]]
    if events.envelope:
        flags = [] if format.envelope == events.envelope else [("--envelope", events.envelope)]
        places = events.id_places("@header:ce_id" if events.envelope == "cloudevents" else "@key")
        if format.id_from == ("id",) and places != ["id"]:
            flags += [("--id-from", place) for place in places]
        if one_topic and not format.event_filter and (found := events.filter(label_field, for_labels=False)):
            flags.append(("--event-filter", found))
        yield from _suggestion("events", events.envelope, flags)
    if labels.envelope:
        flags = (
            [] if label_format.label_envelope == labels.envelope else [("--label-envelope", labels.envelope)]
        )
        if label_format.label_id_from == ("id",) and (places := labels.id_places("@key")) != ["id"]:
            flags += [("--label-id-from", place) for place in places]
        if label_format.label_from == "label" and not any("label" in each.fields for each in labels.messages):
            flags.append(("--label-from", label_field or "FIELD"))
        if (
            one_topic
            and not label_format.label_filter
            and (found := labels.filter(label_field, for_labels=True))
        ):
            flags.append(("--label-filter", found))
        yield from _suggestion("labels", labels.envelope, flags)


def _suggestion(subject: str, envelope: Envelope, flags: Sequence[tuple[str, str]]) -> Iterator[Finding]:
    if flags:
        words = " ".join(f"{flag} {_quoted(value)}" for flag, value in flags)
        yield Finding(subject, "warning", f"they are in the envelope {envelope}, so try {words}")


def _quoted(value: str) -> str:
    """A filter holds single quotes, which are easier to read within double ones. A shell must expand nothing."""
    return f'"{value}"' if re.fullmatch(r"\w+ == '[\w.:/-]+'", value) else shlex.quote(value)


def _opened(records: Sequence[Record], envelope: Envelope, codec: Codec) -> Iterator[_Message]:
    unwrap = Unwrapper(envelope, None, codec)
    for record in records:
        with suppress(BadMessage, Skipped):
            message, key = unwrap(record), None
            if envelope == "cloudevents":
                kind = (dict(message.headers).get("ce_type") or b"").decode(errors="replace") or None
            else:
                kind = text(
                    connect_value(record.value or b"", codec)[0].get(_KIND_FIELDS[envelope]), "its kind"
                )
            with suppress(BadMessage):
                key = connect_value(record.key or b"", codec)[0]
            yield _Message(message.fields, key, kind)
