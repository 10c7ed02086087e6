import pytest

from tests.registry.servers import Proxy, apicurio


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def proxy(url, monkeypatch):
    monkeypatch.setenv("STREAM_CP_REGISTRY_PASSWORD", Proxy.PASSWORD)
    with Proxy(url) as proxy:
        yield proxy
