"""Labels: the true class of an earlier event."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from stream_cp.join.join import Labels
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.values import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH, UNREADABLE, BadMessage, name
from stream_cp.transports.base import Record

_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] | int


class _Usual(msgspec.Struct, gc=False):
    id: _Name
    label: _Name


_decode = msgspec.json.Decoder(_Usual).decode


def read_labels(
    records: Sequence[Record], now: float, codec: Codec = JSON
) -> tuple[Labels, list[tuple[Record, str]]]:
    """The labels, and the records that are none, each with its cause. A record without a time gets `now`."""
    ids, names, times, rejected = [], [], [], []
    for record in records:
        # As with events, the usual shape is decoded typed, and any other by the general path.
        try:
            usual = _decode(value := record.value or b"")
            id, label = str(usual.id).strip(), str(usual.label).strip()
        except UNREADABLE:
            id = ""
        if not (id and label and len(value) <= MAX_MESSAGE_BYTES):
            try:
                message = codec.parse(record)
                id, label = (name(message.get(key), f'the field "{key}"') for key in ("id", "label"))
            except BadMessage as bad:
                rejected.append((record, str(bad)))
                continue
        ids.append(id)
        names.append(label)
        times.append(record.time)
    stamps = np.nan_to_num(np.array(times, dtype=float), nan=now)
    return Labels(ids, np.array(names, dtype=object), stamps), rejected
