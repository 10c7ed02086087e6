"""Labels: the true class of an earlier event."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stream_cp.messages.values import BadMessage, name, parse
from stream_cp.transports.base import Record


class Labels(NamedTuple):
    ids: list[str]
    names: list[str]
    times: list[float]
    rejected: list[tuple[Record, str]]


def read_labels(records: Sequence[Record], renamed: Mapping[str, str], now: float) -> Labels:
    labels = Labels([], [], [], [])
    for record in records:
        try:
            message = parse(record.value)
            id, label = (
                name(message.get("id"), 'the field "id"'),
                name(message.get("label"), 'the field "label"'),
            )
        except BadMessage as bad:
            labels.rejected.append((record, str(bad)))
            continue
        labels.ids.append(id)
        labels.names.append(renamed.get(label, label))
        labels.times.append(now if record.time is None else record.time)
    return labels
