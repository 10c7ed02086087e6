"""Whether too many of a topic's recent messages have become dead letters."""

from msgspec import Struct

_RECENT_MESSAGES, _FEWEST_BAD = 100, 5
_TOO_MANY, _MENDED = 0.1, 0.05
"""Dead letters are too many from the first of these shares of the recent messages, until they are under the second."""


class BadShare(Struct):
    """It goes by messages and not by time, so a stream that has fallen silent stays as bad as it last was."""

    recent: list[tuple[int, int]] = []
    """For the latest looks that found any, how many messages there were and how many dead letters."""
    since: float | None = None

    def note(self, messages: int, dead: int, now: float) -> None:
        if not messages and not dead:
            return
        # A dead letter may be seen a look after its message. If no message came with it, it joins the look before.
        if not messages and self.recent:
            messages, earlier = self.recent.pop()
            dead += earlier
        self.recent.append((messages, dead))
        while sum(count for count, _ in self.recent[1:]) >= _RECENT_MESSAGES:
            del self.recent[0]
        total, bad = map(sum, zip(*self.recent, strict=True))
        if bad >= max(_FEWEST_BAD, _TOO_MANY * total):
            self.since = self.since or now
        elif bad < _MENDED * total:
            self.since = None
