"""Avro schemas and messages, as a user's own producer and consumer would make and read them."""

import io

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.registry.servers import register


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def body(schema, value):
    target = io.BytesIO()
    fastavro.schemaless_writer(target, schema, value)
    return target.getvalue()


def framed(url, schema, value):
    return register(url, schema) + body(schema, value)


def deserialized(url, format, records):
    """By Confluent's own deserializers. That for JSON also checks each message against its schema."""
    client = SchemaRegistryClient({"url": url})
    conf = {"subject.name.strategy.type": "TOPIC"}
    read = (
        AvroDeserializer(client, conf=conf)
        if format == "avro"
        else JSONDeserializer(None, None, client, conf)
    )
    return [read(each.value, SerializationContext(each.topic, MessageField.VALUE)) for each in records]


PET = record("Pet", id="string", features=record("Features", size="double", coat="string", speed="double"))
LABEL = record("Label", id="string", label="string")
