"""Support tickets, and models of them as a team would have fitted those."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

CLASSES = ["billing", "fault", "sales"]
NUMBERS, FEATURES = ["amount", "visits"], ["region", "amount", "plan", "visits"]


def tickets(rows, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=rows)

    def hint(values):
        return np.array(values)[np.where(rng.random(rows) < 0.6, truth, rng.integers(3, size=rows))]

    columns = {
        "region": hint(["NA", "EU", "APAC"]),
        "amount": (100 + 20 * truth + rng.normal(0, 15, rows)).round(2),
        "plan": hint([10, 200, 30]),
        "visits": rng.poisson(3 + 2 * (truth == 1)),
        "queue": np.array(CLASSES)[truth],
    }
    return pd.DataFrame(columns)


def pipeline(last=None, categories=("region", "plan")):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, list(categories)), (StandardScaler(), NUMBERS))
    return make_pipeline(columns, last or LogisticRegression())


def with_categories(frame):
    """Every frame of tickets has all the categories, so their codes agree."""
    return frame[FEATURES].astype({"region": "category", "plan": "category"})
