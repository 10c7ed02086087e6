import os
import shutil
import sys

import msgspec
import polars as pl
import pytest

import stream_cp
from tests.segments.customers import customers


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java") and not os.environ.get("CI"):
        pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "512m",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "16",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture
def events(orders, tmp_path):
    frame = pl.from_pandas(orders[0][:40]).with_columns(order=pl.int_range(100, 140), note=pl.lit("kept"))
    (tmp_path / "events").mkdir()
    frame.write_parquet(tmp_path / "events" / "part.parquet")
    return frame


@pytest.mark.parametrize("streaming", [False, True])
def test_spark_predicts_as_predict_one_does_with_the_store_gone(spark, store, events, tmp_path, streaming):
    model = stream_cp.load(store, delta=0.2, p_values=True)
    frame = spark.read.parquet(str(tmp_path / "events"))
    if streaming:
        frame = spark.readStream.schema(frame.schema).parquet(str(tmp_path / "events"))
    scored = stream_cp.predict_spark(frame, store, id="order", delta=0.2, p_values=True)
    shutil.rmtree(store)
    if streaming:
        sink = scored.writeStream.format("memory").queryName("scored").trigger(availableNow=True)
        sink.start(checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination()
        scored = spark.table("scored")

    for row, event in zip(scored.collect(), events.to_dicts(), strict=True):
        found = row.asDict(recursive=True)
        prediction = found.pop("conformal") | {"id": str(event["order"])}
        assert found == event
        assert msgspec.convert(prediction, stream_cp.Prediction) == model.predict_one(
            event, id=event["order"]
        )


def test_a_mistake_is_reported_before_any_job_runs(spark, store, events, tmp_path):
    frame = spark.read.parquet(str(tmp_path / "events"))
    with pytest.raises(stream_cp.UserError, match='no column "amount"'):
        stream_cp.predict_spark(frame.drop("amount"), store, id="order")
    with pytest.raises(stream_cp.UserError, match="name its column with id="):
        stream_cp.predict_spark(frame, store)
    with pytest.raises(stream_cp.UserError, match='already has a column "Note"'):
        stream_cp.predict_spark(frame, store, id="order", column="Note")


def test_spark_keeps_the_promise_for_segments(spark, run, tmp_path):
    customers(3000, 0).to_csv(tmp_path / "rows.csv", index=False)
    store, frame = tmp_path / "segmented", customers(60, 1)
    run(
        "train",
        tmp_path / "rows.csv",
        "--label",
        "outcome",
        "--teacher",
        "linear",
        "--segment",
        "plan",
        "--store",
        store,
    )

    rows = stream_cp.predict_spark(spark.createDataFrame(frame), store).collect()

    expected = [each.possibility for each in stream_cp.load(store).predict_many(frame)]
    assert [row.conformal.possibility for row in rows] == expected
