import warnings

import numpy as np
import pandas as pd
import pytest

from stream_cp import ConformalClassifier


@pytest.fixture(scope="session")
def orders():
    """Numbers and categories, each with gaps, and three classes that overlap."""
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    frame = pd.DataFrame(
        {
            "amount": np.where(rng.random(600) < 0.05, np.nan, kind + rng.normal(size=600)),
            "items": rng.poisson(2 + kind),
            "shop": np.array(["north", "south", "0", None])[(kind + rng.integers(2, size=600)) % 4],
        }
    )
    return frame, np.array(["fine", "late", "lost"])[kind]


@pytest.fixture(scope="session")
def fitted(orders):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return ConformalClassifier("linear", nonconformity="aps-randomised").fit(*orders)


@pytest.fixture
def store(fitted, tmp_path):
    fitted.save(tmp_path / "store")
    return tmp_path / "store"
