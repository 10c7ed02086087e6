"""Flags, variables and config keys, all derived from the settings structs."""

import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import inspect

from stream_cp.errors import UserError, suggestion
from stream_cp.settings.base import Settings
from stream_cp.settings.given import Given
from stream_cp.settings.quantities import UNITS, quantity

_every_key: set[str] = set()


class Setting(click.Option):
    def __init__(self, group: type[Settings], field: msgspec.structs.FieldInfo) -> None:
        described = inspect.type_info(field.type)
        assert isinstance(described, inspect.Metadata)
        kind = _bare(described)
        self.title, self.field = str(group.__doc__), field
        self.description: str = (described.extra_json_schema or {})["description"]
        self.unit: str | None = (described.extra or {}).get("unit")
        self._kind, self.flag = kind, "--" + field.name.replace("_", "-")
        self._is_document = isinstance(kind, inspect.DictType) and isinstance(
            kind.value_type, inspect.DictType
        )
        is_flag = isinstance(kind, inspect.BoolType)
        super().__init__(
            [f"{self.flag}/--no-{self.flag[2:]}" if is_flag else self.flag, field.name],
            multiple=isinstance(kind, inspect.VarTupleType | inspect.DictType) and not self._is_document,
            default=None,
            envvar=f"STREAM_CP_{field.name.upper()}",
            metavar=None if is_flag else self._metavar(),
            help=self.description + self._default(),
        )
        _every_key.add(field.name)

    def value_from_envvar(self, ctx: click.Context) -> Any:
        value = self.resolve_envvar_value(ctx)
        return shlex.split(value) if value and self.multiple else value

    def read(self, value: Any) -> Any:
        """The checked value, from a flag's text or a config file's value."""
        kind = self._kind
        try:
            if self._is_document and isinstance(value, str):
                value = msgspec.json.decode(value) if value.lstrip().startswith("{") else _document(value)
            elif isinstance(kind, inspect.DictType) and not isinstance(value, dict):
                pairs = map(_pair, [value] if isinstance(value, str) else value)
                value = {key: self._scalar(text, _bare(kind.value_type)) for key, text in pairs}
            elif isinstance(value, str):
                value = [value] if self.multiple else self._scalar(value, kind)
            if isinstance(kind, inspect.LiteralType) and value not in kind.values:
                raise UserError(f"choose from {', '.join(map(str, kind.values))}")
            return msgspec.convert(value, self.field.type, strict=False)
        except (UserError, msgspec.DecodeError, TypeError) as error:
            # Options for the Kafka client may hold a secret.
            shown = "" if self.name == "kafka_option" else f" {value!r}"
            raise UserError(f"{self.flag}{shown} is not valid: {str(error).replace('`', '')}") from None

    def _scalar(self, text: str, kind: inspect.Type) -> str | float:
        return quantity(text, self.unit or "") if self.unit or isinstance(kind, inspect.FloatType) else text

    def _metavar(self) -> str:
        if isinstance(self._kind, inspect.LiteralType):
            return "|".join(map(str, self._kind.values))
        if isinstance(self._kind, inspect.DictType):
            return "FILE" if self._is_document else "KEY=VALUE"
        numbers = {inspect.IntType: "N", inspect.FloatType: "X"}
        return self.unit.upper() if self.unit else numbers.get(type(self._kind), "TEXT")

    def _default(self) -> str:
        default = self.field.default
        if self.field.required:
            return " Required."
        if default is msgspec.NODEFAULT or not default:
            return ""
        if isinstance(default, tuple):
            default = " ".join(default)
        if self.unit:
            suffix = "s" if self.unit == "duration" else "GB"
            default = f"{default / UNITS[self.unit][suffix.lower()]:g}{suffix}"
        return f" Default: {'on' if default is True else default}."


class SettingsCommand(click.Command):
    """Its callback takes one `Given`, after its arguments. Its help lists the flags by group."""

    @property
    def settings(self) -> list[Setting]:
        return [param for param in self.params if isinstance(param, Setting)]

    def invoke(self, ctx: click.Context) -> Any:
        config = _config(path) if (path := ctx.params.pop("config")) else {}
        values = {}
        for setting in self.settings:
            name = setting.field.name
            found = ctx.params.pop(name)
            if found is None or found == ():
                found = config.get(name)
            if found is not None:
                values[name] = setting.read(found)
            elif setting.field.required:
                raise UserError(f"{setting.flag} is required: {setting.description}")
        ctx.params["given"] = Given(values)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                sections.setdefault(getattr(param, "title", "General"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def command(
    *groups: type[Settings], name: str | None = None, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], click.Command]:
    settings = {setting.name: setting for setting in _settings(groups) if setting.name not in without}
    config = click.Option(
        ["--config"], envvar="STREAM_CP_CONFIG", metavar="FILE", help="A TOML file of settings."
    )
    return click.command(name, SettingsCommand, params=[*settings.values(), config])


def _settings(groups: tuple[type[Settings], ...]) -> Iterator[Setting]:
    return (Setting(group, field) for group in groups for field in msgspec.structs.fields(group))


def _bare(kind: inspect.Type) -> inspect.Type:
    """The type itself, without its description or its None."""
    if isinstance(kind, inspect.Metadata):
        return _bare(kind.type)
    return _bare(kind.types[0]) if isinstance(kind, inspect.UnionType) else kind


def _pair(text: str) -> tuple[str, str]:
    # A class name may hold an equals sign, as in "<=50K.=<=50K", where it follows a comparison.
    if not (found := re.fullmatch(r"(.+?)(?<![<>])=(.*)", text, re.DOTALL)):
        raise UserError("write it as KEY=VALUE")
    return found[1], found[2]


def _document(path: str) -> dict[str, Any]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        document: dict[str, Any] = (
            msgspec.json.decode(text) if path.endswith(".json") else tomllib.loads(text)
        )
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise UserError(f"cannot read {path}: {error}") from None
    return document


def _config(path: str) -> dict[str, Any]:
    """One file may serve every command, so a key is refused only if no command knows it."""
    config = {key.replace("-", "_"): value for key, value in _document(path).items()}
    for key in config.keys() - _every_key:
        if isinstance(config[key], dict) and _every_key.intersection(config[key]):
            raise UserError(
                f"{path} has a section [{key}], but settings go at the top level; remove that line"
            )
        raise UserError(
            f'{path} sets "{key}", but stream-cp has no such setting; {suggestion(key, _every_key)}'
        )
    return config
