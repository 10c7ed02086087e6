"""A made-up world in which customers on the monthly plan, and young ones, are harder to predict."""

import numpy as np
import pandas as pd

PLANS = ("monthly", "yearly", "trial")


def customers(count, seed, *, even=False, flipped=0.0):
    """With `even`, all are equally hard. `flipped` is the share of wrong labels in the north, a tenth of all rows."""
    rng = np.random.default_rng(seed)
    plan, age = rng.choice(PLANS, count, p=(0.3, 0.6, 0.1)), rng.integers(18, 80, count)
    region = rng.choice(["north", "south", "east"], count, p=(0.1, 0.5, 0.4))
    leaves = rng.random(count) < 0.3
    signal = np.full(count, 1.5) if even else 2.8 - 1.6 * (plan == "monthly") - 0.9 * (age < 33)
    usage = rng.standard_normal(count) + signal * (leaves - 0.5)
    leaves ^= (region == "north") & (rng.random(count) < flipped)
    features = {"usage": usage.round(3), "plan": plan, "age": age, "region": region}
    return pd.DataFrame(features | {"outcome": np.where(leaves, "leaves", "stays")})
