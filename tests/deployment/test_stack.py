"""One run of the compose file's commands on a real broker, and what can be seen of it afterwards."""

import json
import re
import subprocess
from collections import Counter
from contextlib import closing
from urllib.parse import urlencode

import pytest
import yaml

from stream_cp.settings.connection import Connection
from stream_cp.simulation.digits import EVENTS
from stream_cp.transports.connect import connect
from tests.broker import free_ports
from tests.deployment.compose import ROOT, SERVICES, Stack, get, panel_queries, until
from tests.deployment.receiver import SECRET, receiver
from tests.programs import program
from tests.transports.rig import drain

pytestmark = pytest.mark.kafka

RULES = ROOT / "services/prometheus/rules.yml"


def read(kafka, topic):
    transport = connect(Connection(kafka, "confluent"))
    with closing(transport.reader([f"stream-cp.{topic}"], {})) as reader:
        return [json.loads(record.value) for record in drain(reader)]


def board(stack):
    return json.loads(get(stack.ports["monitor"], "/dashboard.json"))


def metric_names(text):
    return set(re.findall(r"\bstream_cp_\w+", text)) - {"stream_cp_service"}


@pytest.fixture(scope="module")
def webhook():
    with receiver() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def stack(kafka, webhook, tmp_path_factory):
    with Stack(kafka, tmp_path_factory.mktemp("data"), STREAM_CP_WEBHOOK_URL=webhook[0]) as stack:
        stack.up()
        stack.wait("feed")
        until(lambda: len(read(kafka, "predictions")) >= EVENTS, "the last prediction")
        until(lambda: board(stack)["status"]["counts"].get("outcomes") == EVENTS, "the last outcome")
        until(lambda: any(alert["kind"] == "promotion" for alert in read(kafka, "alerts")), "a new model")
        yield stack


@pytest.fixture(scope="module")
def prometheus(stack, tmp_path_factory):
    """Asks the API of a Prometheus that has the shipped configuration, but for the services' addresses."""
    folder, (port,) = tmp_path_factory.mktemp("prometheus"), free_ports(1)
    config = yaml.safe_load(RULES.with_name("prometheus.yml").read_text())
    (job,) = config["scrape_configs"]
    (found,) = job.pop("dns_sd_configs")
    assert {stack.services[name]["environment"]["STREAM_CP_HTTP_PORT"] for name in SERVICES} == {
        str(found["port"])
    }
    job["static_configs"] = [{"targets": [f"127.0.0.1:{stack.ports[name]}" for name in found["names"]]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / RULES.name).symlink_to(RULES)
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([program("prometheus"), *flags], cwd=folder, stderr=log)
    try:
        until(lambda: "Server is ready" in (folder / "log").read_text(), "Prometheus to start")
        yield lambda route, **query: json.loads(get(port, f"/api/v1/{route}?{urlencode(query)}"))["data"]
    finally:
        server.kill()
        server.wait()


def test_every_event_gets_one_prediction(stack, kafka):
    events, predictions = (Counter(each["id"] for each in read(kafka, t)) for t in ("events", "predictions"))
    assert len(events) == EVENTS
    assert predictions == events


def test_an_alert_fires_and_a_new_model_goes_live(stack, kafka):
    assert {"coverage", "class-coverage"} & {alert["kind"] for alert in read(kafka, "alerts")}
    until(lambda: re.search(r"model \S+ is live", stack.log("scorer")), "the scorer to swap")


def test_each_services_alerts_reach_the_webhook_and_its_url_reaches_no_log(stack, kafka, webhook):
    alerts, (_, posts) = {alert["id"] for alert in read(kafka, "alerts")}, webhook
    until(lambda: {post["id"] for post in posts} >= alerts, "every alert to be posted")
    assert {post["service"] for post in posts} >= {"monitor", "recalibrator"}
    assert not any(SECRET in stack.log(name) for name in SERVICES)


ONLY_FROM_SERVE = {
    f"stream_cp_{name}"
    for name in ("reporting", "reported_total", "unreported_total", "http_responses_total")
}
"""The stack has no HTTP scorer, so tests/regression checks these in `serve`."""
ONLY_FOR_REGRESSION = {
    f"stream_cp_{name}" for name in ("interval_width", "interval_score", "missed_ratio", "miss_distance")
}
"""Its model predicts classes, so tests/regression checks these."""


@pytest.mark.parametrize("service", SERVICES)
def test_metrics_follow_the_conventions_of_prometheus(stack, service):
    metrics = get(stack.ports[service], "/metrics")
    lint = subprocess.run(
        [program("promtool"), "check", "metrics"], input=metrics, text=True, capture_output=True
    )
    assert lint.returncode == 0, lint.stderr
    ours = [line for line in metrics.splitlines() if line.startswith("stream_cp_")]
    assert ours
    assert all('pipeline="stream-cp"' in line and f'service="{service}"' in line for line in ours)


def test_the_manual_lists_just_the_metrics_that_are_exported(stack):
    exported = metric_names("".join(get(port, "/metrics") for port in stack.ports.values()))
    assert (
        metric_names((ROOT / "docs/observability.md").read_text())
        == exported | ONLY_FROM_SERVE | ONLY_FOR_REGRESSION
    )


def test_prometheus_has_data_for_every_rule_and_every_panel(prometheus):
    panels = [q.replace("$pipeline", "stream-cp").replace("$__rate_interval", "1m") for q in panel_queries()]
    for query in (*panels, *metric_names(RULES.read_text()) - ONLY_FROM_SERVE):
        until(lambda query=query: prometheus("query", query=query)["result"], query, 60)
    for counter in ("events", "observations", "labels", "outcomes"):
        (series,) = prometheus("query", query=f"stream_cp_{counter}_total")["result"]
        assert series["value"][1] == str(EVENTS)
    (group,) = prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_the_dashboards_history_survives_a_restart(stack):
    until(
        lambda: {"coverage", "promotion"} <= {a["kind"] for a in board(stack)["alerts"]},
        "both services' alerts",
    )
    before = board(stack)
    stack.stop("monitor")
    stack.start("monitor")
    until(lambda: stack.healthy("monitor") and board(stack)["status"], "the monitor to resume")
    after = board(stack)
    assert len(before["points"]) > 10
    assert len(before["models"]) > 1
    assert any(point["lag"] > 0 for point in before["points"])
    for kept in ("points", "alerts", "models"):
        assert after[kept][: len(before[kept])] == before[kept]


def test_the_services_stop_cleanly(stack):
    for name in SERVICES:
        stack.stop(name)
        assert "Traceback" not in stack.log(name)
