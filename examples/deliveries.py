"""Made-up deliveries, of which long ones, and those by bicycle, vary more. They are late more often than early.

    python examples/deliveries.py FOLDER

It writes history.csv, test.csv and later.csv, in whose second half every delivery takes half as long again.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

LABEL = "minutes"


def deliveries(count, seed):
    rng = np.random.default_rng(seed)
    km, vehicle = rng.uniform(1, 10, count).round(3), rng.choice(["car", "bicycle"], count, p=(0.7, 0.3))
    spread = (0.5 + 0.4 * km) * np.where(vehicle == "bicycle", 2.5, 1)
    minutes = 10 + 3 * km + spread * rng.exponential(size=count)
    return pd.DataFrame({"km": km, "vehicle": vehicle, "rain": rng.random(count).round(3), LABEL: minutes})


if __name__ == "__main__":
    (folder := Path(sys.argv[1] if sys.argv[1:] else "examples/output")).mkdir(parents=True, exist_ok=True)
    later = deliveries(3000, 1)
    later.loc[1500:, LABEL] *= 1.5
    deliveries(2000, 0).to_csv(folder / "history.csv", index=False)
    deliveries(1000, 2).to_csv(folder / "test.csv", index=False)
    later.to_csv(folder / "later.csv", index=False)
