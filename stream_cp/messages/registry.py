"""Messages in the Schema Registry's wire format: a zero byte, a schema's id in four bytes, and the body.

The library's client talks to the registry. Its deserializers are not used, as they raise the same errors
for a bad message as for a registry that is away, and only the first may become a dead letter.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from cachetools import TTLCache
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from stream_cp.errors import UserError
from stream_cp.messages import avro, schemas, values
from stream_cp.messages.karapace import KarapaceRights
from stream_cp.messages.values import FRAME_BYTES, BadMessage
from stream_cp.settings.registry import Registry, SchemaFormat
from stream_cp.transports.base import Interrupted, Record
from stream_cp.transports.options import strict_check_advice

_NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes for no such subject, version and schema. A bare 404 may be a proxy's."""
_LARGEST_ID = 2**31 - 1
_REFUSAL_SECONDS = 1.0


class SchemaRegistry:
    def __init__(self, settings: Registry, timeout: float) -> None:
        self._url = settings.registry_url
        config: dict[str, Any] = {
            "url": self._url,
            "timeout": timeout,
            "max.retries": 1,
            "retries.wait.ms": 100,
        }
        if settings.registry_username:
            config["basic.auth.user.info"] = f"{settings.registry_username}:{settings.password()}"
        if settings.registry_ca_file:
            config["ssl.ca.location"] = settings.registry_ca_file
        try:
            self._client = SchemaRegistryClient(config)
        except OSError as error:
            raise UserError(f"cannot read the file given as --registry-ca-file: {error}") from None
        # A registry that asks for no login has no rights to withhold.
        self._rights = KarapaceRights(self._client) if settings.registry_username else None
        self._reader = lru_cache(1000)(self._new_reader)
        # Spares the registry a request for each message of a flood.
        self._refused: TTLCache[int, str] = TTLCache(1000, _REFUSAL_SECONDS)
        with self._asking(UserError):
            self._client.get_subjects(limit=1)

    def parse(self, record: Record, *, connect: bool = False) -> dict[str, Any]:
        """A message, framed or plain. Raises `Interrupted` if the registry is needed and cannot answer."""
        value = values.within_limit(record.value)
        if not values.is_framed(value):
            return values.parse(value)
        id = int.from_bytes(value[1:FRAME_BYTES])
        if cause := self._refused.get(id):
            raise BadMessage(cause)
        try:
            read = self._reader(id, connect)
        except BadMessage as bad:
            cause = self._refused[id] = f"schema id {id}: {bad}"
            raise BadMessage(cause) from bad
        return read(value[FRAME_BYTES:])

    def encoder(
        self, message: str, topic: str, format: SchemaFormat, *, register: bool
    ) -> Callable[[Any], bytes]:
        """Writes one kind of public message, by its published schema."""
        published, subject = schemas.schema(message, format), f"{topic}-value"
        schema = Schema(json.dumps(published), "AVRO" if format == "avro" else "JSON")
        with self._asking(UserError):
            try:
                ask = self._client.register_schema_full_response if register else self._client.lookup_schema
                # Normalised, so that a copy registered by hand is found however it was indented.
                id = ask(subject, schema, normalize_schemas=True).schema_id
                frame = b"\0" + int(id).to_bytes(FRAME_BYTES - 1)
            except SchemaRegistryError as error:
                if error.error_code in _NOT_FOUND:
                    right = "write to" if register else "read"
                    rights = f", or give --registry-username the right to {right} that subject"
                    raise UserError(
                        f'the subject "{subject}" lacks the schema; register what '
                        f"`stream-cp schema {message} --schema-format {format}` prints{rights if self._rights else ''}"
                    ) from None
                if error.http_status_code in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
                    raise UserError(
                        f'the subject "{subject}" refuses the {message} schema: {error}; '
                        "write to another topic, or change the subject's compatibility"
                    ) from None
                raise
        encode = avro.writer(published) if format == "avro" else msgspec.json.Encoder().encode
        return lambda value: frame + encode(value)

    def _new_reader(self, id: int, connect: bool) -> Callable[[bytes], dict[str, Any]]:
        # Ids are signed in the registry, which need not answer a larger one with its own code.
        if id > _LARGEST_ID:
            raise BadMessage("not in the registry")
        with self._asking(Interrupted):
            try:
                schema = self._client.get_schema(id)
                if not schema.schema_str:
                    raise ValueError("no schema in the answer")
                kind = schema.schema_type or "AVRO"
                references = self._references(schema, set()) if kind == "AVRO" else []
            except SchemaRegistryError as error:
                if error.error_code not in _NOT_FOUND:
                    raise
                if self._rights and self._rights.may_hide(id):
                    raise Interrupted(
                        f"the schema registry at {self._url} does not show schema id {id}, or a schema that it "
                        "refers to, and Karapace hides the schemas that a login may not read; give "
                        "--registry-username the right to read that subject, or every subject, in which case "
                        "a message whose schema does not exist becomes a dead letter"
                    ) from None
                raise BadMessage(f"not in the registry: {error.error_message}") from None
        if kind == "AVRO":
            return avro.reader(schema.schema_str, references, connect=connect)
        if kind == "JSON":
            return values.parse_json
        raise BadMessage(f"it is {kind}, and only Avro and JSON Schema can be read")

    def _references(self, schema: Schema, seen: set[tuple[str, int]]) -> list[str]:
        """The schemas that this one builds on, each once, and after those that it needs itself."""
        texts = []
        for reference in schema.references or ():
            if (key := (reference.subject, reference.version)) not in seen:
                seen.add(key)
                found = self._client.get_version(*key, deleted=True).schema
                texts += [*self._references(found, seen), found.schema_str]
        return texts

    @contextmanager
    def _asking(self, fault: type[Exception]) -> Iterator[None]:
        """An answer's body stays out of these messages, as a proxy may echo the login in it."""
        registry = f"the schema registry at {self._url}"
        try:
            yield
        except SchemaRegistryError as error:
            status = error.http_status_code
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise fault(
                    f"{registry} refused access (HTTP {status}); check --registry-username, its password and its rights"
                ) from None
            raise fault(f"{registry} answered HTTP {status}; check it, and --registry-url") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            advice = strict_check_advice(error)
            raise fault(f"cannot reach {registry}: {error}{f'; {advice}' if advice else ''}") from None
        except UserError:
            raise
        except (ValueError, TypeError, AttributeError):
            # The client lets these out when a success holds something else, such as a login page.
            raise fault(f"{registry} did not answer as a registry does; check --registry-url") from None
