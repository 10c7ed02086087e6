import pytest

from tests.health.pipeline import Pipeline


@pytest.fixture
def open_pipeline(kafka, tmp_path, request):
    def open_pipeline(client="confluent", **settings):
        pipeline = Pipeline(kafka, tmp_path, client, **settings)
        request.addfinalizer(pipeline.close)
        return pipeline

    return open_pipeline
