"""Tells what Karapace means by "not found", which is also its answer to a login that lacks the right to read.

The two answers are the same to the byte. A schema is certainly absent only if the login may read every
subject, or if its id is one that Karapace has not given out.
"""

from http import HTTPStatus
from json import JSONDecodeError
from typing import Any
from urllib.parse import quote

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_INVALID_VERSION = 42202


class KarapaceRights:
    def __init__(self, client: SchemaRegistryClient) -> None:
        # The client has no methods for these requests, and its own methods would cache the answers.
        self._rest = client._rest_client
        self._is_karapace: bool | None = None

    def may_hide(self, id: int) -> bool:
        """Whether missing rights could explain why this schema, or one that it refers to, was not found."""
        if self._is_karapace is None:
            self._is_karapace = self._answers_as_karapace()
        if not self._is_karapace or id == 0 or self._reads_every_subject():
            return False
        highest = self._highest_id()
        return highest is None or id <= highest

    def _answers_as_karapace(self) -> bool:
        try:
            health = self._rest.get("_health")
        except JSONDecodeError:
            return False
        except SchemaRegistryError as error:
            if _may_pass(error):
                raise
            return False
        return isinstance(health, dict) and bool({"karapace_version", "schema_registry_ready"} & set(health))

    def _reads_every_subject(self) -> bool:
        """Karapace's own test is the right to read the subject "*". It checks rights before the version."""
        try:
            self._rest.get("subjects/*/versions/0")
        except SchemaRegistryError as error:
            if _may_pass(error):
                raise
            return bool(error.error_code == _INVALID_VERSION)
        return True

    def _highest_id(self) -> int | None:
        """Karapace tells it along with any schema. None if the login can read no schema."""
        if not (subjects := self._rest.get("subjects")):
            return None
        latest: dict[str, Any] = self._rest.get(f"subjects/{quote(subjects[0], safe='')}/versions/latest")
        schema = self._rest.get(f"schemas/ids/{latest.get('id')}", {"fetchMaxId": "true"})
        highest: int | None = schema.get("maxId")
        return highest


def _may_pass(error: SchemaRegistryError) -> bool:
    status: int = error.http_status_code
    return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING
