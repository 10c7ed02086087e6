"""LAC and APS sets on three overlapping Gaussians, the study in MAPIE's tutorial for classification.

The sets here are raw, {p > δ}, so LAC's can be empty where the classes meet, and randomised APS's anywhere.
`predict_set` normalises first, which puts the top class in every set.

    python examples/three_gaussians.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.naive_bayes import GaussianNB

from stream_cp import ConformalClassifier, p_values, scores

MEANS = np.array([[0, 3.5], [-2, 0], [2, 0]])
VARIANCES = np.array([[1, 1], [2, 2], [5, 1]])
METHODS = {"lac": "LAC", "aps": "APS", "aps-randomised": "Randomised APS"}
DELTAS = (0.2, 0.1, 0.05)
LEVELS = np.linspace(0.02, 0.98, 49)
GRID = np.stack(np.meshgrid(np.linspace(-6, 8, 200), np.linspace(-6, 8, 200)), axis=-1)
CLASS_COLOURS = ListedColormap(["#1763c6", "#e08a1e", "#17805a"])
SIZE_COLOURS = ListedColormap(["#e5533d", "#eef3fa", "#8fb6e8", "#17478c"])


def sample(count, rng):
    y = rng.integers(len(MEANS), size=count)
    return rng.normal(MEANS[y], np.sqrt(VARIANCES[y])), y


def main(folder="examples/output"):
    rng = np.random.default_rng(0)
    training, calibration, (X, y) = sample(1800, rng), sample(2000, rng), sample(4000, rng)
    teacher = GaussianNB().fit(*training)
    results = {}
    for method, name in METHODS.items():
        # The teacher is fitted already, so it is only calibrated, on rows that it has not seen.
        model = ConformalClassifier(teacher, student="exact", nonconformity=method, delta=0.02)
        model.fit(*training, calibration=calibration)
        sets = model.predict_p_values(X) > LEVELS[:, None, None]
        on_grid = model.predict_p_values(GRID.reshape(-1, 2)).reshape(*GRID.shape[:2], -1)
        results[name] = {
            "coverage": sets[:, np.arange(len(y)), y].mean(axis=1),
            "size": sets.sum(axis=2).mean(axis=1),
            "maps": {delta: (on_grid > delta).sum(axis=2) for delta in DELTAS},
        }
        coverage, size = (np.interp(0.1, LEVELS, results[name][key]) for key in ("coverage", "size"))
        print(f"{name:15} at δ = 0.1: raw coverage {coverage:.3f}, raw set size {size:.2f}")

    Path(folder).mkdir(parents=True, exist_ok=True)
    draw_data(teacher, *calibration).savefig(Path(folder, "three_gaussians_data.png"))
    draw_maps(results).savefig(Path(folder, "three_gaussians_maps.png"))
    draw_curves(results).savefig(Path(folder, "three_gaussians_curves.png"))
    return results


def draw_data(teacher, X, y):
    figure = Figure((10, 4.4), dpi=120, layout="constrained")
    plane, histogram = figure.subplots(1, 2, width_ratios=[1, 1.3])
    top = teacher.predict(GRID.reshape(-1, 2)).reshape(GRID.shape[:2])
    plane.imshow(top, CLASS_COLOURS, alpha=0.15, origin="lower", extent=(-6, 8, -6, 8))
    plane.scatter(*X.T, s=5, c=y, cmap=CLASS_COLOURS, linewidths=0)
    plane.set(title="Calibration rows, over the top class", xlim=(-6, 8), ylim=(-6, 8))

    own = scores(teacher.predict_proba(X), "lac")[np.arange(len(y)), y]
    histogram.hist(own, bins=60, color="#a9c8ef")
    for delta, dashes in zip(DELTAS, (":", "--", "-"), strict=True):
        threshold = own[p_values(own, own) > delta].max()
        histogram.axvline(threshold, color="black", linestyle=dashes, label=f"δ = {delta}")
    histogram.set(title="Their LAC scores, and the thresholds", xlabel="Log-odds against the true class")
    histogram.legend(frameon=False)
    return figure


def draw_maps(results):
    figure = Figure((10, 9), dpi=120, layout="constrained")
    panels = figure.subplots(len(results), len(DELTAS), sharex=True, sharey=True)
    for row, (name, result) in zip(panels, results.items(), strict=True):
        for axes, (delta, sizes) in zip(row, result["maps"].items(), strict=True):
            image = axes.imshow(
                sizes, SIZE_COLOURS, vmin=-0.5, vmax=3.5, origin="lower", extent=(-6, 8, -6, 8)
            )
            image.set_interpolation("nearest")
            axes.set_title(f"{name}, δ = {delta}")
    figure.colorbar(image, ax=panels, ticks=range(4), shrink=0.4, label="Classes in the raw set")
    return figure


def draw_curves(results):
    figure = Figure((10, 4.2), dpi=120, layout="constrained")
    coverage, size = figure.subplots(1, 2)
    coverage.plot([0, 1], [0, 1], color="black", linewidth=0.8, label="The promise")
    for (name, result), colour in zip(results.items(), CLASS_COLOURS.colors, strict=True):
        coverage.plot(1 - LEVELS, result["coverage"], ".-", color=colour, label=name)
        size.plot(1 - LEVELS, result["size"], ".-", color=colour)
    coverage.set(title="Raw coverage", xlabel="1 − δ")
    size.set(title="Mean raw set size", xlabel="1 − δ")
    coverage.legend(frameon=False)
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
