"""What one server with no broker answers."""

import asyncio
import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import stream_cp
from stream_cp.services.scorer.responder import Responder
from stream_cp.serving import batcher
from stream_cp.serving.bodies import MAX_BODY_BYTES, MAX_ITEMS, Refused, items_of
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from tests import pets
from tests.serving.client import Client, served

pytestmark = pytest.mark.xdist_group("one-server")
TOKEN = "a-token-for-tests"
CAT = {"id": "e1", "features": pets.PLAINLY["cat"]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    pets.stocked((folder := tmp_path_factory.mktemp("served")) / "store")
    with served(folder, "--no-track", "--max-repair", "none", token=TOKEN) as client:
        yield client


def test_it_answers_in_kind_with_what_a_loaded_model_gives(client):
    expected = stream_cp.load(client.service.log.parent / "store").predict_one(CAT["features"], "e1")
    assert stream_cp.Prediction(**client.post("predict", CAT)) == expected
    assert [each["id"] for each in client.post("predict", [CAT, CAT | {"id": 7}])] == ["e1", "7"]
    assert client.post("predict", []) == []
    assert client.post("labels", {"id": "e1", "label": "cat"}) == {"accepted": 1}


def test_concurrent_requests_each_get_their_own_answer_and_a_bad_one_spoils_no_other(client):
    def ask(worker):
        with closing(Client(client.service, Authorization=f"Bearer {TOKEN}")) as own:
            for number in range(40):
                name, id = pets.CLASSES[(worker + number) % 3], f"{worker}-{number}"
                events = [{"id": id, "features": pets.PLAINLY[name]}, *[{"id": id}] * (number % 5 == 0)]
                status, answer = own.request("POST", "/v1/predict", events)
                if len(events) > 1:
                    assert (status, answer["index"]) == (422, 1)
                else:
                    assert [(each["id"], each["prediction"]) for each in answer] == [(id, name)]

    before = client.metric("events_total")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(8)))
    assert client.metric("events_total") - before == 8 * 32


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("predict", b"", 400, "empty"),
        ("predict", b'{"id": "e", "feat', 400, "not valid JSON"),
        ("predict", b'[{"id": "e", "features": {"size": NaN}}]', 400, "send null"),
        ("predict", b'{"id": "\xff", "features": {"size": 1}}', 400, "UTF-8"),
        ("predict", b"[" * 100_000, 400, "nested"),
        ("predict", b"7", 422, "not a JSON object"),
        ("predict", {"features": {"size": 1}}, 422, '"id" is missing'),
        ("predict", {"id": "e", "size": 1}, 422, "--flat"),
        (
            "predict",
            [CAT, {"id": "e", "features": {"size": "big"}}],
            422,
            'item 1: the feature "size" must be',
        ),
        ("predict", {"id": "e", "features": {"size": 1e300}}, 422, "overflows"),
        ("predict", [CAT] * (MAX_ITEMS + 1), 413, "too many items"),
        ("predict", CAT | {"note": "x" * 950_000}, 413, "too large"),
        ("labels", {"id": "e"}, 422, '"label" is missing'),
        ("labels", [{"id": "e", "label": "cat"}, {"id": "e", "label": ["cat"]}], 422, "item 1"),
        ("nothing", CAT, 404, "/v1/predict"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(client, route, body, status, cause):
    found, answer = client.request("POST", f"/v1/{route}", body)
    assert (found, cause in answer["error"]) == (status, True), answer


def test_a_body_past_the_limit_is_refused_before_it_is_sent(client):
    with closing(Client(client.service, Authorization=f"Bearer {TOKEN}")) as own:
        status, answer = own.request("POST", "/v1/predict", **{"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert (status, "4,000,000 bytes" in answer["error"]) == (413, True)


def test_the_token_guards_all_but_the_probes_and_is_never_logged(client):
    with closing(Client(client.service)) as stranger:
        for header in (
            {},
            {"Authorization": "Bearer wrong"},
            {"Authorization": "Basic ###"},
            {"Authorization": TOKEN},
        ):
            assert stranger.request("POST", "/v1/predict", CAT, **header)[0] == 401
        pages = "/", "/dashboard.json", "/metrics", "/openapi.json", "/readyz", "/healthz"
        assert [stranger.request("GET", page)[0] for page in pages] == [401] * 4 + [200] * 2
        password = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        assert stranger.request("GET", "/", Authorization=f"Basic {password}")[0] == 200
    assert TOKEN not in client.service.log.read_text()


def test_a_browser_logs_in_to_the_dashboard_with_the_token_as_its_password(client, browser):
    with browser.new_page(http_credentials={"username": "anyone", "password": TOKEN}) as page:
        page.goto(f"http://127.0.0.1:{client.service.port}/")
        page.locator("#scorers").get_by_text("(serve)").wait_for()


def test_a_form_on_another_site_cannot_post_labels(client):
    headers = {"Origin": "https://example.com", "Content-Type": "text/plain"}
    assert client.request("POST", "/v1/labels", {"id": "e1", "label": "dog"}, **headers)[0] == 415


def test_the_server_keeps_to_its_openapi_description(client):
    # Events are read more leniently than the description says: "1.5" and "NA" count as numbers, for example.
    options = "--checks all --exclude-checks negative_data_rejection --max-examples 30 --seed 1"
    address = f"http://127.0.0.1:{client.service.port}/openapi.json"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        address,
        "-H",
        f"Authorization: Bearer {TOKEN}",
    ]
    done = subprocess.run(
        [*command, *options.split()], cwd=client.service.log.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert "Tested: 3" in done.stdout


def test_waiting_requests_share_one_model_call_and_too_many_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(batcher, "MAX_WAITING_EVENTS", 10)
    responder, reported = Responder(LiveModel(pets.stocked(tmp_path)), Output(), only_json=True), []
    batches = batcher.Batcher(responder, type("MonitorLink", (), {"report": reported.append}), EventFormat())

    async def requests():
        waiting = [batches.submit(items_of(json.dumps(CAT).encode(), "")) for _ in range(10)]
        with pytest.raises(Refused) as refused:
            batches.submit(items_of(json.dumps(CAT).encode(), ""))
        await asyncio.gather(*waiting)
        lone = batches.submit(items_of(json.dumps(CAT).encode(), ""))
        for _ in range(4):
            await asyncio.sleep(0)
        return refused.value.status, lone.done()

    # In a thread of its own, as a browser test leaves an event loop running in this one.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, requests()).result() == (429, True)
    assert [len(response.observations) for response in reported] == [10, 1]
