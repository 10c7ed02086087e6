"""A review queue for payments, where a missed fraud costs far more than a review or a wrong block.

One model serves every policy: costs and rules are read when predicting, so none needs another fit.

    python examples/review_queue.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stream_cp import ConformalClassifier

COSTS = {
    "approve": {"honest": 0, "fraud": 100},
    "review": {"honest": 3, "fraud": 3},
    "block": {"honest": 20, "fraud": 0},
}
COLOURS = {"approve": "#a9c8ef", "review": "#e08a1e", "block": "#c8321f"}
# The belief rule decides on a class, or abstains.
ACT_FOR = {"honest": "approve", "fraud": "block", None: "review"}


def payments(count, rng):
    """One in twenty is a fraud, which shifts each of four features."""
    is_fraud = rng.random(count) < 0.05
    return rng.normal(size=(count, 4)) + 1.3 * is_fraud[:, None], np.where(is_fraud, "fraud", "honest")


def main(folder="examples/output"):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = payments(20_000, rng), payments(20_000, rng)
    # Coverage overall says little of a rare class, so fraud gets a promise of its own.
    model = ConformalClassifier("linear", student="exact", delta=0.02, class_delta={"fraud": 0.1}).fit(X, y)

    policies = {
        "Top class, no review": [ACT_FOR[top] for top in model.predict(X_new)],
        "Review everything": ["review"] * len(y_new),
        "Belief rule": [ACT_FOR[decision] for decision in model.predict_decision(X_new)],
    }
    for rule in ("maximin", "pignistic"):
        policies[rule.capitalize()] = model.set_params(rule=rule, costs=COSTS).predict_decision(X_new)

    results = {name: judge(np.array(acts), y_new) for name, acts in policies.items()}
    print(f"{'Policy':22} Mean cost  Reviewed  Frauds approved")
    for name, result in results.items():
        print(f"{name:22} {result['cost']:9.2f} {result['review']:9.1%} {result['missed']:16.1%}")

    Path(folder).mkdir(parents=True, exist_ok=True)
    draw(results).savefig(Path(folder, "review_queue.png"))
    return results


def judge(acts, truth):
    return {
        "cost": np.mean([COSTS[act][label] for act, label in zip(acts, truth, strict=True)]),
        "missed": np.mean(acts[truth == "fraud"] == "approve"),
        **{act: np.mean(acts == act) for act in COSTS},
    }


def draw(results):
    figure = Figure((11, 3.8), dpi=120, layout="constrained")
    cost, missed, shares = figure.subplots(1, 3, sharey=True)

    def column(key):
        return np.array([result[key] for result in results.values()])

    for axes, key, title, layout in (
        (cost, "cost", "Mean cost of a payment", "{:.2f}"),
        (missed, "missed", "Frauds approved", "{:.1%}"),
    ):
        axes.bar_label(axes.barh(list(results), column(key), color="#1763c6"), fmt=layout, padding=3)
        axes.set(title=title, xlim=(0, 1.25 * column(key).max()), xticks=[])
    start = np.zeros(len(results))
    for act, colour in COLOURS.items():
        shares.barh(list(results), column(act), left=start, color=colour, label=act)
        start += column(act)
    shares.set(title="What is done with payments", xlim=(0, 1))
    shares.xaxis.set_major_formatter("{x:.0%}")
    shares.invert_yaxis()
    figure.legend(loc="outside right center", frameon=False)
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
