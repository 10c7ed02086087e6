"""How long a stream of messages has been silent, and how long a silence is usual for it."""

from msgspec import Struct

from stream_cp.settings.labels import DAY

_SHORTEST_LIMIT = 3600.0
"""Without --stale-after, no silence under an hour is a problem. A restart upstream can take minutes."""
_MARGIN = 2
"""A silence may be this many times a usual long one, so that one batch can be left out."""
_NIGHT, _LONG_WEEKEND = 4 * 3600.0, 4 * DAY
"""A stream that rests for as long as the first of these may well rest for the second too."""
_MEMORY = 30 * DAY


class Silence(Struct):
    """It goes by a running count of the messages, which it is shown about once a second."""

    began: float
    """When the watching began."""
    last: float
    """When the count last changed, or else when the watching began."""
    count: int | None = None
    gaps: dict[int, float] = {}
    """For each recent day, the longest silence that ended on it."""

    @property
    def heard(self) -> bool:
        """Whether any message has come since the watching began."""
        return self.last > self.began

    def note(self, count: int, now: float, cycle: float = DAY, *, watched: bool = True) -> bool:
        """Returns whether messages have come since the last call. If nobody `watched` meanwhile, no gap is noted."""
        before, self.count = self.count, count
        if count == (before or 0):
            return False
        today, oldest = int(now // DAY), (now - max(_MEMORY, 4 * cycle)) // DAY
        if self.heard and watched:
            self.gaps[today] = max(self.gaps.get(today, 0.0), now - self.last)
        self.gaps, self.last = {day: gap for day, gap in self.gaps.items() if day >= oldest}, now
        return True

    def usual_limit(self, cycle: float = DAY) -> float:
        """The longest silence that is no problem. `cycle` is the longest time in which messages are sure to come.

        Until two cycles have been watched, the stream may not have shown its quiet times, and gets a whole cycle.
        After that the limit follows the second longest silence, so that one outage does not raise it.
        """
        longest = sorted(self.gaps.values(), reverse=True)
        known = self.last - self.began >= 2 * cycle and len(longest) >= 2
        usual, least = (longest[1], _SHORTEST_LIMIT) if known else (max(longest, default=0.0), cycle)
        return max(least, _MARGIN * usual, _LONG_WEEKEND if known and usual > _NIGHT else 0.0)
