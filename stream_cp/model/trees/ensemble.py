"""An ensemble of decision trees as plain arrays: how it predicts with numpy alone, and how it is stored.

The nodes of all the trees share one numbering. The roots come first, a node's two children are neighbours, and a
child always comes after its parent. A leaf is its own left child and has an infinite threshold, so a row that has
reached a leaf stays there. Many rows can therefore go down many trees together, one level in each step.

The rows are an encoder's: float32 and finite. So no node needs a direction for missing values.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.model.packed import pack, unpack

Kind = Literal["forest", "boosting", "sum"]

_ROWS_AT_ONCE, _PAIRS_AT_ONCE, _VALUES_AT_ONCE = 4096, 32_768, 1_000_000
"""These bound the working memory, and keep most of it in the processor's cache. A pair is a row and a tree."""
_STEPS = 4
"""The levels that pairs go down before those that have reached a leaf are set aside."""


class Tree(NamedTuple):
    """One tree in its own numbering, with an element for each node. A row goes left if feature <= threshold."""

    is_leaf: Bools
    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    values: Floats
    """Nodes × values. Only those of the leaves are used."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A forest averages its leaves' values. Boosting adds them to a baseline, which gives a logit for each class.

    A sum is boosting for regression, whose result needs no softmax.
    """

    kind: Kind
    trees: int
    left: Ints
    feature: Ints
    threshold: Floats
    values: Floats
    """Leaves × values, in the order of the nodes."""
    baseline: Floats
    """Where each sum starts. Boosting's trees take these in turn, and with two classes there is only one."""

    @classmethod
    def of(cls, kind: Kind, trees: Sequence[Tree], baseline: Floats) -> Self:
        """Raises `ValueError` unless each of them is a tree whose children come after their parents."""
        if not trees:
            raise _corrupt("there are none")
        count = sum(len(tree.is_leaf) for tree in trees)
        left, feature = np.arange(count), np.zeros(count, np.intp)
        threshold = np.full(count, np.inf, np.float32)
        leaves, free = [], len(trees)
        for root, tree in enumerate(trees):
            splits, children = _splits(tree)
            place = np.full(len(tree.is_leaf), root)
            place[children] = free + np.arange(len(children))
            free += len(children)
            left[place[splits]], feature[place[splits]] = place[children[::2]], tree.feature[splits]
            threshold[place[splits]] = _rounded_down(tree.threshold[splits])
            leaves.append(place[tree.is_leaf])
        rows = _value_rows(left)
        values = np.empty((rows[-1] + 1, trees[0].values.shape[1]))
        for tree, places in zip(trees, leaves, strict=True):
            values[rows[places]] = tree.values[tree.is_leaf]
        return cls(kind, len(trees), left, feature, threshold, values, baseline.astype(np.float64).ravel())

    @property
    def outputs(self) -> int:
        return max(len(self.baseline), 2) if self.kind == "boosting" else len(self.baseline)

    def predict(self, encoded: Floats) -> Floats:
        """Rows × outputs."""
        sums = np.empty((len(encoded), len(self.baseline)))
        step = max(min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // len(self.baseline)), 1)
        for start in range(0, len(encoded), step):
            sums[start : start + step] = self._sums(encoded[start : start + step])
        if self.kind == "forest":
            return sums / self.trees
        if self.kind == "sum":
            return sums
        logits = np.column_stack([np.zeros(len(sums)), sums]) if len(self.baseline) == 1 else sums
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def check(self, width: int) -> None:
        """Raises `ValueError` unless every row of this width reaches a leaf of every tree, with finite values."""
        left, feature, threshold, values = self.left, self.feature, self.threshold, self.values
        if left.ndim != 1 or not left.shape == feature.shape == threshold.shape:
            raise _corrupt("their arrays differ in length")
        nodes = np.arange(len(left))
        is_leaf = left == nodes
        if not (is_leaf | ((left > nodes) & (left < len(left) - 1))).all():
            raise _corrupt("a child is out of range, or does not come after its parent")
        if ((feature < 0) | (feature >= width)).any():
            raise _corrupt(f"a split is on a feature that is not among the {width}")
        if np.isnan(threshold).any() or (threshold[is_leaf] != np.inf).any():
            raise _corrupt("a threshold is not a number, or belongs to a leaf")
        if values.ndim != 2 or len(values) != is_leaf.sum() or not values.size or self.baseline.ndim != 1:
            raise _corrupt("their values do not fit their leaves")
        if not (np.isfinite(values).all() and np.isfinite(self.baseline).all()):
            raise _corrupt("a value is not finite")
        in_a_round, spare = divmod(len(self.baseline), values.shape[1])
        if spare or not in_a_round or not 0 < self.trees <= len(left) or self.trees % in_a_round:
            raise _corrupt("their number does not fit their outputs")

    def dump(self) -> bytes:
        narrow = replace(self, left=self.left.astype(np.int32), feature=self.feature.astype(np.int32))
        return zlib.compress(pack(narrow), level=1)

    @classmethod
    def load(cls, data: bytes, width: int) -> Self:
        """Raises `ValueError` unless these are whole trees for rows of this width."""
        try:
            stored = unpack(zlib.decompress(data), cls)
        except zlib.error as error:
            raise _corrupt(str(error)) from error
        arrays = stored.left, stored.feature, stored.threshold, stored.values, stored.baseline
        if [array.dtype.kind for array in arrays] != list("iifff"):
            raise _corrupt("an array is of the wrong type")
        stored.check(width)
        # numpy would convert narrower indexes at every step.
        return replace(stored, left=stored.left.astype(np.intp), feature=stored.feature.astype(np.intp))

    @cached_property
    def _rows(self) -> Ints:
        return _value_rows(self.left)

    def _sums(self, encoded: Floats) -> Floats:
        """The trees are added in their order, so the size of a batch moves a row's sums only in the last digit."""
        rows, each = len(encoded), self.values.shape[1]
        in_a_round = len(self.baseline) // each
        pairs = min(_PAIRS_AT_ONCE, _VALUES_AT_ONCE // each)
        step = in_a_round * max(pairs // (rows * in_a_round), 1)
        sums, cells = self.baseline.reshape(in_a_round, 1, each), encoded.ravel()
        starts = np.arange(rows) * encoded.shape[1]
        for first in range(0, self.trees, step):
            roots = np.arange(first, min(first + step, self.trees))
            leaves = self._leaves(cells, np.tile(starts, len(roots)), roots.repeat(rows))
            values = self.values.take(self._rows.take(leaves), axis=0).reshape(-1, in_a_round, rows, each)
            values[0] += sums
            sums = values.sum(axis=0)
        return sums.swapaxes(0, 1).reshape(rows, -1)

    def _leaves(self, cells: Floats, starts: Ints, nodes: Ints) -> Ints:
        """The leaf that each pair reaches from its node. `starts` says where its row begins among the cells."""
        leaves, pairs = np.empty_like(nodes), np.arange(len(nodes))
        while len(pairs):
            for _ in range(_STEPS):
                # The indexes are known to be in range, and numpy is faster in this mode than in its default.
                places = self.feature.take(nodes, mode="wrap")
                places += starts
                goes_right = cells.take(places, mode="wrap") > self.threshold.take(nodes, mode="wrap")
                nodes = self.left.take(nodes, mode="wrap")
                nodes += goes_right
            leaves[pairs] = nodes
            going = np.flatnonzero(self.left.take(nodes, mode="wrap") != nodes)
            pairs, starts, nodes = pairs.take(going), starts.take(going), nodes.take(going)
        return leaves


def _splits(tree: Tree) -> tuple[Ints, Ints]:
    """The nodes that split, and the left and right child of each in turn."""
    if any(len(array) != len(tree.is_leaf) for array in tree) or not len(tree.is_leaf):
        raise _corrupt("their arrays are empty, or differ in length")
    splits = np.flatnonzero(~tree.is_leaf)
    children = np.column_stack([tree.left[splits], tree.right[splits]]).astype(np.intp).ravel()
    each_has_one_parent = np.array_equal(np.sort(children), np.arange(1, len(tree.is_leaf)))
    if not each_has_one_parent or (children <= splits.repeat(2)).any():
        raise _corrupt("a child is out of range, or does not come after its parent")
    return splits, children


def _rounded_down(thresholds: Floats) -> Floats:
    """A float32 is at most a float64 threshold exactly when it is at most the float32 at or below that."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _value_rows(left: Ints) -> Ints:
    """For each node that is a leaf, its row of the values."""
    return np.asarray(np.cumsum(left == np.arange(len(left))) - 1)


def _corrupt(cause: str) -> ValueError:
    return ValueError(f"its trees are corrupt ({cause})")
