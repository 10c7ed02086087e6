"""Finds the words of a text feature that have become much commoner or rarer, for the shift detector.

A word's indicator is that an event holds it. Most words are rare, so chance is bounded by the likelihood ratio of the
two samples, which is much tighter for small shares than Hoeffding's bound.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Floats
from stream_cp.model.text.words import words

_KEPT_WORDS = 5_000
"""The reference keeps the commonest words. One that it drops was far too rare to matter."""
_LEAST_CHANGE = 0.05
"""A word's share of the events must move by this much to be worth an alert."""
_SPREADS = 3
_NAMED = 8


class WordShares(Struct):
    """Block by block, the number of events that hold each word."""

    column: int
    counts: dict[str, int] = {}
    last: dict[str, int] | None = None
    """The block before, which joins the reference late."""
    reference: dict[str, tuple[int, int]] = {}
    """For each word, the sum of its counts and that of their squares."""
    blocks: int = 0

    def add(self, texts: Iterable[str | None]) -> None:
        counts = Counter(self.counts)
        # A dict has an order that does not depend on the process, as a set's does.
        counts.update(chain.from_iterable(dict.fromkeys(words(text)) for text in texts if text))
        self.counts = dict(counts)

    def end_block(self, rows: int, reference_blocks: int, risk: float) -> dict[str, tuple[float, float]]:
        """The words that are out of their range, the clearest first, each with its share before and now."""
        moved = self._moved(rows, risk) if self.blocks >= reference_blocks else {}
        if self.last is not None:
            for word, count in self.last.items():
                total, squares = self.reference.get(word, (0, 0))
                self.reference[word] = total + count, squares + count**2
            self.blocks += 1
            if len(self.reference) > 2 * _KEPT_WORDS:
                self.reference = dict(
                    sorted(self.reference.items(), key=lambda item: -item[1][0])[:_KEPT_WORDS]
                )
        self.last, self.counts = self.counts, {}
        return moved

    def _moved(self, rows: int, risk: float) -> dict[str, tuple[float, float]]:
        blocks, least = self.blocks, _LEAST_CHANGE * rows
        common = [word for word, count in self.counts.items() if count >= least]
        common += [word for word, (total, _) in self.reference.items() if total >= least * blocks]
        if not (common := list(dict.fromkeys(common))):
            return {}
        now = np.array([self.counts.get(word, 0) for word in common]) / rows
        sums, squares = np.array([self.reference.get(word, (0, 0)) for word in common], float).T
        before = sums / blocks / rows
        variance = (squares / rows**2 - blocks * before**2) / (blocks - 1)
        spread = _SPREADS * np.sqrt(np.maximum(variance - before * (1 - before) / rows, 0))
        # What the blocks' own spread explains is taken off the change first.
        change = np.sign(now - before) * np.maximum(np.abs(now - before) - spread, 0)
        pooled = before + change / (blocks + 1)
        evidence = rows * (_divergence(before + change, pooled) + blocks * _divergence(before, pooled))
        # The risk is shared among all the words that were seen, and among all the blocks to come.
        needed = np.log(2 * (len(self.reference) + len(self.counts)) * blocks**2 / risk)
        out = (evidence > needed) & (np.abs(change) >= _LEAST_CHANGE)
        clearest = np.flatnonzero(out)[np.argsort(-evidence[out], kind="stable")]
        return {common[at]: (float(before[at]), float(now[at])) for at in clearest}


def described(moved: dict[str, tuple[float, float]]) -> str:
    """The clearest changes, with both rises and falls if there are both."""
    rises, falls = (
        [word for word, (before, now) in moved.items() if (now > before) == up] for up in (True, False)
    )
    shown = rises[: max(_NAMED - len(falls), _NAMED * 5 // 8)]
    shown += falls[: _NAMED - len(shown)]
    listed = ", ".join(
        f'"{_printable(word)}" ({moved[word][0]:.0%} to {moved[word][1]:.0%})' for word in shown
    )
    return f"{listed} and {len(moved) - len(shown)} more" if len(moved) > len(shown) else listed


def _printable(word: str) -> str:
    return word if word.isprintable() else repr(word)[1:-1]


def _divergence(share: Floats, expected: Floats) -> Floats:
    """Kullback and Leibler's, between two coins."""
    p, q = np.clip(share, 1e-12, 1 - 1e-12), np.clip(expected, 1e-12, 1 - 1e-12)
    return np.asarray(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
