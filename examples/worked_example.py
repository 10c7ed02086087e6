"""One prediction, from class probabilities to a belief function.

These are Examples 1 and 2 of Bordini, Destercke and Quost, "Learning Calibrated Belief Functions from
Conformal Predictions" (ISIPTA 2023).

    python examples/worked_example.py [FOLDER]
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stream_cp import belief, cut, masses, normalise, p_values, plausibility, scores

CLASSES = np.array(["w1", "w2", "w3", "w4"])
PROBABILITIES = [0.6, 0.3, 0.2, 0.1]
# Our own seven calibration ratios, placed so that they give the paper's p-values.
CALIBRATION = [0.7, 1.0, 1.5, 2.5, 3.5, 4.5, 8.0]
DELTA = 0.2


def main(folder="examples/output"):
    # Scores are on a log scale, which changes no p-value.
    log_ratios = scores(PROBABILITIES, "ratio")
    # The paper's p-values are smaller by 1 / (q + 1), so they under-cover. Leave out `paper` in real use.
    p = p_values(np.log(CALIBRATION), log_ratios, paper=True)
    possibility = normalise(p)
    chosen = CLASSES[cut(possibility, DELTA)].tolist()
    print("Ratio scores:", np.exp(log_ratios).round(3))
    print("P-values:    ", p)
    print("Possibility: ", possibility)
    print(f"Set at δ = {DELTA}: {braces(chosen)}\n")

    beliefs = {}
    print(f"{'Subset':18} Belief  Plausibility")
    for size in range(1, len(CLASSES) + 1):
        for subset in combinations(CLASSES.tolist(), size):
            mask = np.isin(CLASSES, subset)
            beliefs[subset] = float(belief(possibility, mask))
            print(f"{braces(subset):18} {beliefs[subset]:6.3f}  {plausibility(possibility, mask):12.3f}")

    Path(folder).mkdir(parents=True, exist_ok=True)
    draw(p, possibility).savefig(Path(folder, "worked_example.png"))
    return {"ratios": np.exp(log_ratios), "p": p, "set": chosen, "beliefs": beliefs}


def braces(names):
    return "{" + ", ".join(names) + "}"


def draw(p, possibility):
    figure = Figure((10, 3.8), dpi=120, layout="constrained")
    left, right = figure.subplots(1, 2)
    left.bar(CLASSES, possibility - p, bottom=p, color="#a9c8ef", label="Added by normalisation")
    left.bar_label(left.bar(CLASSES, p, color="#1763c6", label="P-value"), padding=-15, color="white")
    left.axhline(DELTA, color="#e08a1e", linestyle="--", label=f"δ = {DELTA}")
    left.set(title="The set is the classes above δ", ylabel="Possibility", ylim=(0, 1.05))
    left.legend(frameon=False)

    order, mass = masses(possibility)
    focal_sets = [braces(CLASSES[order[: size + 1]]) for size in range(len(order))]
    right.bar_label(right.barh(focal_sets, mass, color="#1763c6"), padding=3)
    right.set(title="The masses lie on nested sets", xlabel="Mass", xlim=(0, 0.6))
    right.invert_yaxis()
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:])
