"""Alerts as records of the alerts topic."""

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.transports.base import Record

read_alert = msgspec.json.Decoder(Alert).decode


def alert_record(alert: Alert, topic: str) -> Record:
    return Record(topic, msgspec.json.encode(alert), alert.id.encode())
