"""How to reach a Schema Registry, and what to write through it."""

import os
import re
from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.errors import UserError
from stream_cp.settings.base import Settings
from stream_cp.settings.connection import read_secret

SchemaFormat = Literal["avro", "json-schema"]

_URL = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?", re.ASCII)


class Registry(Settings, frozen=True):
    """Schema Registry"""

    registry_url: Annotated[
        str | None, Meta(description="Its address, for Avro and JSON Schema. Needs stream-cp[registry].")
    ] = None
    registry_username: Annotated[str | None, Meta(description="The user, or the API key.")] = None
    registry_password_file: Annotated[
        str | None, Meta(description="A file with the user's password. Or set STREAM_CP_REGISTRY_PASSWORD.")
    ] = None
    registry_ca_file: Annotated[
        str | None, Meta(description="The PEM authorities that sign the registry's certificate.")
    ] = None

    def __post_init__(self) -> None:
        url = self.registry_url
        # The URL stays out of this message, in case it holds a password.
        if url is not None and not _URL.fullmatch(url):
            raise UserError(
                "--registry-url takes one http(s)://HOST:PORT/PATH with no login in it; "
                "for that, give --registry-username and STREAM_CP_REGISTRY_PASSWORD"
            )
        if self.registry_username and not url:
            raise UserError("--registry-username needs --registry-url")
        if self.registry_password_file and not self.registry_username:
            raise UserError("--registry-password-file needs --registry-username")
        if self.registry_ca_file and not (url or "").startswith("https:"):
            raise UserError("--registry-ca-file needs a --registry-url that starts with https://")

    def password(self) -> str:
        path, variable = self.registry_password_file, "STREAM_CP_REGISTRY_PASSWORD"
        value = read_secret(path, "--registry-password-file") if path else os.environ.get(variable, "")
        if not value:
            raise UserError(
                f"--registry-username needs a password; set {variable} or --registry-password-file"
            )
        return value


class Writing(Settings, frozen=True):
    """Schema Registry"""

    output_format: Annotated[
        Literal["json", SchemaFormat],
        Meta(description="How to write predictions, or what `send` sends. All but json need the registry."),
    ] = "json"
    register_schemas: Annotated[
        bool, Meta(description="Register the schema under TOPIC-value. If off, it must be there already.")
    ] = True


class SchemaLanguage(Settings, frozen=True):
    """Schema Registry"""

    schema_format: Annotated[SchemaFormat, Meta(description="The language to print the schema in.")] = (
        "json-schema"
    )
