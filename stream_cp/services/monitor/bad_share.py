"""Whether too many of a topic's recent messages were bad: they became dead letters, or joined no event."""

from msgspec import Struct

_RECENT_MESSAGES, _FEWEST_BAD = 100, 5


class BadShare(Struct):
    """It goes by messages and not by time, so a stream that has fallen silent stays as bad as it last was."""

    recent: list[tuple[int, int]] = []
    """For the latest looks that found any, how many messages there were and how many were bad."""
    since: float | None = None

    def note(self, messages: int, new_bad: int, now: float, too_many: float = 0.1) -> None:
        """They are too many from that share of the recent messages on, until they are under half of it."""
        if not messages and not new_bad:
            return
        # A dead letter may be seen a look after its message. If no message came with it, it joins the look before.
        if not messages and self.recent:
            messages, earlier = self.recent.pop()
            new_bad += earlier
        self.recent.append((messages, new_bad))
        while sum(count for count, _ in self.recent[1:]) >= _RECENT_MESSAGES:
            del self.recent[0]
        total, bad = map(sum, zip(*self.recent, strict=True))
        if bad >= max(_FEWEST_BAD, too_many * total):
            self.since = self.since or now
        elif bad < too_many / 2 * total:
            self.since = None
