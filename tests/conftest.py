from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = ["tests.broker", "tests.browser", "tests.commands"]


SERVERS = {"secure_kafka": "secure", "spark": "platform", "stack": "platform", "kafka": "kafka"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each worker starts the Java servers that its tests need, so tests that share one go to one worker."""
    for item in items:
        group = next((group for server, group in SERVERS.items() if server in item.fixturenames), None)
        if group and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside this checkout, in ../shared/data")
    return folder
