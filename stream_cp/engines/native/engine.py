"""The native engine's parts."""

from stream_cp.adapt.predictor import Predictor
from stream_cp.engines.base import Engine
from stream_cp.engines.native.events import NativeEventReader
from stream_cp.engines.native.labels import NativeLabelReader
from stream_cp.engines.native.plain_features import NativePlainFeatures
from stream_cp.engines.native.predictions import NativePredictionRecords, NativePredictionWriter
from stream_cp.engines.native.predictor import NativePredictor
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import GroupTransport
from stream_cp.transports.cluster import KafkaTransport
from stream_cp.transports.connect import require_confluent


class NativeEngine(Engine):
    name = "native"
    event_reader = NativeEventReader
    label_reader = NativeLabelReader
    plain_features = NativePlainFeatures
    prediction_writer = NativePredictionWriter
    prediction_records = NativePredictionRecords

    def predictor(self, predictor: Predictor) -> Predictor:
        return NativePredictor(predictor)

    def connect(self, connection: Connection) -> GroupTransport:
        if connection.client == "kafka-python":
            from stream_cp.engines.native.kafka_python import NativeKafkaPythonClient

            return KafkaTransport(NativeKafkaPythonClient(connection), connection)
        require_confluent()
        from stream_cp.engines.native.confluent import confluent_client

        return KafkaTransport(confluent_client(connection), connection)
