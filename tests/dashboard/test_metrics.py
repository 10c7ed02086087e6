import subprocess
import sys

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from stream_cp.maths.conformal import Share
from stream_cp.ops.metrics import metrics_routes
from stream_cp.services.metrics import MOST_CLASSES, of_monitor
from stream_cp.services.monitor.runner import Snapshot
from tests.dashboard.markup import CLASSES


def scraped(status):
    routes = metrics_routes(
        "pets",
        "monitor",
        lambda: of_monitor(status and Snapshot(status, 0.0, 0.0)),
    )
    families = text_string_to_metric_families(routes["/metrics"]().body.decode())
    return [sample for family in families for sample in family.samples if sample.name.startswith("stream_cp")]


def by_label(samples, label):
    return {sample.labels[label]: sample.value for sample in samples if label in sample.labels}


def test_the_monitors_metrics_are_its_status(watched):
    status, samples = watched[0], scraped(watched[0])
    values = {sample.name: sample.value for sample in samples}
    assert values["stream_cp_coverage_ratio"] == status.rolling.coverage.value
    assert values["stream_cp_drifting_features"] == 1
    assert by_label(samples, "class").keys() == set(CLASSES)
    assert (
        {kind for kind, stands in by_label(samples, "kind").items() if stands} == set(status.alarms) != set()
    )
    assert {sample.labels["pipeline"] for sample in samples} == {"pets"}


def test_only_the_least_covered_classes_get_a_series(watched):
    status = replace(watched[0], by_class={str(n): Share.of(n / 1000, 10) for n in range(1000)})
    samples = [each for each in scraped(status) if each.name == "stream_cp_class_coverage_ratio"]
    assert by_label(samples, "class").keys() == set(map(str, range(MOST_CLASSES)))


def test_what_is_not_known_is_absent_rather_than_zero(watched):
    assert scraped(None) == []
    assert not any("coverage" in sample.name for sample in scraped(replace(watched[0], rolling=None)))


def test_a_scorers_telemetry_imports_nothing_heavy():
    code = "import sys, stream_cp.ops.telemetry; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"sklearn", "scipy", "river", "polars", "pandas", "matplotlib"} & set(loaded)
