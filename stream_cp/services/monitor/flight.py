"""How many labels are in flight: those learnt between a revision's publication and its own outcomes."""

from bisect import bisect_right

from msgspec import Struct

_KEPT = 256


class Flight(Struct):
    labels: int = 0
    revisions: list[int] = []
    """A sample of the published revisions, ever sparser with age."""
    published_at: list[int] = []

    @property
    def revision(self) -> int:
        return self.revisions[-1] if self.revisions else 0

    def learn(self, revision: int, count: int) -> int:
        """How many labels ago these outcomes' revision was published."""
        self.labels += count
        if revision > self.revision:
            # Scorers hold thresholds from before a loss of state, and the next revision must outrank them.
            self._note(revision)
        place = bisect_right(self.revisions, revision)
        return self.labels - (self.published_at[place - 1] if place else 0)

    def publish(self) -> int:
        self._note(self.revision + 1)
        return self.revision

    def _note(self, revision: int) -> None:
        self.revisions.append(revision)
        self.published_at.append(self.labels)
        if len(self.revisions) > _KEPT:
            # Dropping the entry whose neighbours are closest, for their age, keeps the relative error even.
            at = self.published_at
            spare = min(range(1, _KEPT), key=lambda i: (at[i + 1] - at[i - 1]) / (self.labels - at[i] + 1))
            del self.revisions[spare], at[spare]
