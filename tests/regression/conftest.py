import shutil

import pytest

from stream_cp import ConformalRegressor
from tests.regression.deliveries import deliveries, parts


@pytest.fixture(scope="session")
def regressor():
    """It was calibrated on 800 rows. Tests must not change it."""
    return ConformalRegressor("boosting").fit(*parts(deliveries(4000, 0)))


@pytest.fixture(scope="session")
def _saved(regressor, tmp_path_factory):
    regressor.save(folder := tmp_path_factory.mktemp("deliveries"))
    return folder


@pytest.fixture
def store(_saved, tmp_path):
    return shutil.copytree(_saved, tmp_path / "store")
