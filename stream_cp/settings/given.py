"""The settings that a user gave, by flag or as arguments in Python."""

from collections.abc import Mapping
from typing import Any, TypeVar

from stream_cp.settings.base import Settings

S = TypeVar("S", bound=Settings)


class Given:
    """The settings that a user gave, from any source. `given[Recipe]` is a `Recipe` with defaults filled in."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)

    def __getitem__(self, group: type[S]) -> S:
        return group(**self.only(group))

    def but(self, **values: Any) -> "Given":
        return Given(self.values | values)

    def only(self, group: type[Settings]) -> dict[str, Any]:
        return {name: self.values[name] for name in group.__struct_fields__ if name in self.values}
