"""The parts that an engine may replace, as the Python engine makes them."""

from stream_cp.adapt.predictor import Predictor
from stream_cp.messages.events import EventReader
from stream_cp.messages.labels import LabelReader
from stream_cp.messages.plain_features import PlainFeatures
from stream_cp.messages.prediction_records import PredictionRecords
from stream_cp.messages.predictions import PredictionWriter
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import GroupTransport
from stream_cp.transports.connect import connect


class Engine:
    """Another engine's parts are subclasses of these, which pass whatever they do not cover back to them."""

    name = "python"
    event_reader: type[EventReader] = EventReader
    label_reader: type[LabelReader] = LabelReader
    plain_features: type[PlainFeatures] = PlainFeatures
    prediction_writer: type[PredictionWriter] = PredictionWriter
    prediction_records: type[PredictionRecords] = PredictionRecords

    def predictor(self, predictor: Predictor) -> Predictor:
        """One that gives the same answers, to float rounding."""
        return predictor

    def connect(self, connection: Connection) -> GroupTransport:
        return connect(connection)


PYTHON = Engine()
