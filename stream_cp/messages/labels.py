"""Labels: the true class of an earlier event."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.values import BadMessage, name
from stream_cp.transports.base import Record


class Labels(NamedTuple):
    ids: list[str]
    names: list[str]
    times: list[float]
    rejected: list[tuple[Record, str]]


def read_labels(
    records: Sequence[Record], renamed: Mapping[str, str], now: float, codec: Codec = JSON
) -> Labels:
    labels = Labels([], [], [], [])
    for record in records:
        try:
            message = codec.parse(record)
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
