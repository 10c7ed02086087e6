"""The share of events that go to a person, against what the team can afford. It needs no labels."""

import msgspec

from stream_cp.maths.conformal import wilson_interval

_SURE = 5.0
"""Standard errors by which the budget must be passed, so that chance alone does not alert."""
_FEWEST_REVIEWS = 20
"""With fewer, the normal approximation behind those standard errors is poor."""
_REVIEWS_PER_WINDOW = 200
"""The count starts again after the events that the budget allows this many reviews for, so old events fade."""


class ReviewBudget(msgspec.Struct):
    events: int = 0
    reviews: int = 0
    over: bool = False

    def add(self, events: int, reviews: int, budget: float) -> str | None:
        """What was seen, if the budget has just been passed. It must be met again before the next time."""
        self.events += events
        self.reviews += reviews
        share, finding = self.reviews / self.events, None
        if (
            not self.over
            and self.reviews >= _FEWEST_REVIEWS
            and wilson_interval(share, self.events, _SURE)[0] > budget
        ):
            self.over, finding = True, f"{share:.1%} of the last {self.events:,} events went to review"
        if finding or self.events * max(budget, 1e-3) >= _REVIEWS_PER_WINDOW:
            self.over &= share > budget
            self.events = self.reviews = 0
        return finding
