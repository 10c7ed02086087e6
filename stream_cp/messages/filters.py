"""A JMESPath expression that says which messages to keep."""

from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from stream_cp.errors import UserError
from stream_cp.messages.values import BadMessage

_OPERATORS = (
    "comparator",
    "and_expression",
    "or_expression",
    "not_expression",
    "literal",
)


class Filter:
    """`flag` is the option that gave the expression, for messages."""

    def __init__(self, expression: str, flag: str) -> None:
        self._flag = flag
        try:
            self._compiled = jmespath.compile(expression)
        except (JMESPathError, RecursionError) as error:
            raise UserError(
                f"{flag} is not valid JMESPath: {' '.join(str(error).split()).removesuffix(' ^')}; "
                "write text as 'c', and a number as `5`"
            ) from None

    def keeps(self, message: dict[str, Any]) -> bool:
        try:
            found = self._compiled.search(message)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise BadMessage(f"{self._flag} cannot be applied to it: {str(error)[:300]}") from error
        # In JMESPath the number 0 is true.
        return bool(found) or (found == 0 and found is not False)

    def reads_only(self, name: str) -> bool:
        """Whether it only compares this one field, at the top of the message, with constants."""
        nodes = _nodes(self._compiled.parsed)
        return all(
            (each["type"] in _OPERATORS and each.get("value") not in ("lt", "lte", "gt", "gte"))
            or (each["type"], each.get("value")) == ("field", name)
            for each in nodes
        )


def _nodes(node: Any) -> Iterator[Any]:
    yield node
    for child in node["children"]:
        yield from _nodes(child)
