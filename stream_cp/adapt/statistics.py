"""Coverage, set size, reviews and cost: over the latest outcomes, and over all of them."""

from collections import defaultdict

import msgspec
import numpy as np

from stream_cp.adapt import interval_figures
from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import P_UNITS, Share
from stream_cp.model.observations import Outcomes

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
_MEASURES = ("covered", "raw_covered", "size", "raw_size", "reviewed", "cost")
_MODELS_KEPT = 50
_UNKNOWN = "(unknown classes)"


class Figures(msgspec.Struct, frozen=True, omit_defaults=True):
    coverage: Share
    raw_coverage: Share
    set_size: float
    raw_set_size: float
    review_rate: float
    cost: float | None
    """Over the outcomes whose decision has a price."""
    width: float | None = None
    """This and the rest are for regression alone, and `interval_figures` has their meanings."""
    interval_score: float | None = None
    missed_above: float | None = None
    missed_below: float | None = None
    miss_above: float | None = None
    miss_below: float | None = None


class Totals(msgspec.Struct):
    """Sums over outcomes, which a corrected label can be taken out of again."""

    count: int = 0
    priced: int = 0
    sums: dict[str, float] = {}

    def add(self, outcomes: Outcomes, sign: int = 1) -> None:
        self.count += sign * len(outcomes)
        self.priced += sign * int(np.isfinite(outcomes.cost).sum())
        for measure, values in _measures(outcomes).items():
            self.sums[measure] = self.sums.get(measure, 0) + sign * float(np.nansum(values))

    def figures(self) -> Figures | None:
        if self.count <= 0:
            return None
        means = {measure: total / self.count for measure, total in self.sums.items()}
        return _figures(means, self.sums["cost"] / self.priced if self.priced else None, self.count)


class RollingMean:
    def __init__(self, window: int) -> None:
        self._window = window
        self.values: Floats = np.empty(0, dtype=np.float32)

    def extend(self, values: np.ndarray) -> None:
        self.values = np.concatenate([self.values, values], dtype=np.float32)[-self._window :]

    def get(self) -> float:
        """0 while there are no values."""
        return float(f"{self.values.sum(dtype=np.float64) / max(len(self.values), 1):.9g}")

    def share(self) -> Share:
        return Share.of(self.get(), len(self.values))


class SavedStatistics(msgspec.Struct):
    total: Totals = msgspec.field(default_factory=Totals)
    by_model: dict[str, Totals] = {}
    windows: dict[str, np.ndarray] = {}
    times: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    classes: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int32))
    """The event time and the class of each outcome in the rolling window. A class is its position in `names`."""
    names: list[str] = []


class Statistics:
    def __init__(self, window: int, saved: SavedStatistics) -> None:
        self.total, self._by_model = saved.total, saved.by_model
        self._rolling: dict[str, RollingMean] = defaultdict(lambda: RollingMean(window))
        self._window, self._times, self._classes = window, saved.times[-window:], saved.classes[-window:]
        self._codes = {name: code for code, name in enumerate(saved.names)}
        self._lowest = 1.0
        for name, values in saved.windows.items():
            self._rolling[name].extend(values)

    def saved(self) -> SavedStatistics:
        windows = {name: rolling.values for name, rolling in self._rolling.items()}
        return SavedStatistics(
            self.total, self._by_model, windows, self._times, self._classes, list(self._codes)
        )

    def add(self, outcomes: Outcomes) -> None:
        self._total(outcomes, 1)
        self._note_lowest(outcomes)
        for measure, values in _measures(outcomes).items():
            self._rolling[measure].extend(values[np.isfinite(values)] if measure == "cost" else values)
        for level in LEVELS:
            self._rolling[f"level:{level}"].extend(outcomes.p / P_UNITS > level)
        self._times = np.concatenate([self._times, outcomes.times])[-self._window :]
        if outcomes.source.task == "classification":
            self._add_by_class(outcomes)

    def _add_by_class(self, outcomes: Outcomes) -> None:
        names = (*outcomes.source.classes, _UNKNOWN)
        codes = np.zeros(len(names), np.int32)
        for truth in np.unique(outcomes.truth).tolist():
            codes[truth] = self._codes.setdefault(names[truth], len(self._codes))
            self._rolling[f"class:{names[truth]}"].extend(outcomes.covered[outcomes.truth == truth])
        self._classes = np.concatenate([self._classes, codes[outcomes.truth]])[-self._window :]

    def correct(self, old: Outcomes, new: Outcomes) -> None:
        """Mends the totals. The rolling figures have moved on, and keep the first label."""
        self._total(old, -1)
        self._total(new, 1)

    def rolling(self) -> Figures | None:
        if not (count := len(self._rolling["covered"].values)):
            return None
        known = (*_MEASURES, *(name for name in interval_figures.MEASURES if name in self._rolling))
        means = {measure: self._rolling[measure].get() for measure in known}
        return _figures(means, means["cost"] if len(self._rolling["cost"].values) else None, count)

    def rolling_period(self) -> tuple[float, float] | None:
        """None until the window holds only outcomes whose times are known. An earlier release kept none."""
        known = 0 < len(self._times) == len(self._rolling["covered"].values)
        return (float(self._times.min()), float(self._times.max())) if known else None

    def rolling_by_class(self) -> dict[str, Share]:
        if not (self.rolling_period() and len(self._classes)):
            return {}
        counts, covered = (
            np.bincount(self._classes),
            np.bincount(self._classes, self._rolling["covered"].values),
        )
        present = sorted(
            (name, code) for name, code in self._codes.items() if code < len(counts) and counts[code]
        )
        return {
            name: Share.of(float(covered[code] / counts[code]), int(counts[code])) for name, code in present
        }

    def take_dip(self) -> Share | None:
        """At a high rate a whole dip can pass between two readings of the rolling coverage."""
        lowest, self._lowest = Share.of(self._lowest, self._window), 1.0
        return lowest if lowest.value < 1 and lowest.high < self._rolling["covered"].share().low else None

    def by_class(self) -> dict[str, Share]:
        """Coverage over each class's own latest outcomes."""
        return self._shares("class:")

    def by_level(self) -> dict[str, Share]:
        """Raw coverage at each of several δ."""
        return self._shares("level:")

    def by_model(self) -> dict[str, Figures]:
        return {model: figures for model, totals in self._by_model.items() if (figures := totals.figures())}

    def _shares(self, prefix: str) -> dict[str, Share]:
        named = sorted(name for name in self._rolling if name.startswith(prefix))
        return {name.removeprefix(prefix): self._rolling[name].share() for name in named}

    def _note_lowest(self, outcomes: Outcomes) -> None:
        sums = np.concatenate([[0], self._rolling["covered"].values, outcomes.covered]).cumsum()
        if len(sums) > self._window:
            self._lowest = min(
                self._lowest, float((sums[self._window :] - sums[: -self._window]).min()) / self._window
            )

    def _total(self, outcomes: Outcomes, sign: int) -> None:
        self.total.add(outcomes, sign)
        self._by_model.setdefault(outcomes.source.model, Totals()).add(outcomes, sign)
        if len(self._by_model) > _MODELS_KEPT:
            del self._by_model[next(iter(self._by_model))]


def _figures(means: dict[str, float], cost: float | None, count: int) -> Figures:
    covered, raw_covered = Share.of(means["covered"], count), Share.of(means["raw_covered"], count)
    rest = interval_figures.figures_of(means["size"], means) if "interval_score" in means else {}
    return Figures(covered, raw_covered, means["size"], means["raw_size"], means["reviewed"], cost, **rest)


def _measures(outcomes: Outcomes) -> dict[str, np.ndarray]:
    measures = {name: getattr(outcomes, name) for name in _MEASURES}
    if outcomes.miss is not None:
        measures |= interval_figures.measures(outcomes.size, outcomes.miss, outcomes.source.policy.delta)
    return measures
