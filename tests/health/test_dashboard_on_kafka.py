"""What an on-call engineer sees: the page in a browser, in front of real services on a real broker."""

import re
import shlex
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_cp.model.schema import Labelled, Rows
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.training.train import train
from stream_cp.transports.base import Record
from tests import pets
from tests.health.pipeline import DATA

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("dashboard")]


def look(page, pipeline):
    page.goto(f"http://127.0.0.1:{pipeline.monitor.port}/")
    return page.locator("#verdict")


def test_each_silence_is_named_and_clears_when_it_ends(open_pipeline, page):
    pipeline = open_pipeline(window=4000).up()
    pipeline.feed()
    verdict = look(page, pipeline)

    def green():
        pipeline.healthy()
        expect(verdict).to_have_class("good")
        expect(page.locator("#notices")).to_be_hidden()

    def red(kind, words):
        problem = pipeline.named(kind)
        expect(verdict).to_have_class("bad")
        expect(verdict).to_contain_text(words)
        expect(page.locator("#notices")).to_contain_text(problem["text"])
        return problem

    green()
    pipeline.events, stopped = False, time.time()
    assert red("no-events", "No events since")["since"] == pytest.approx(stopped, abs=5)
    assert set(pipeline.problems()) == {"no-events"}
    pipeline.events = True
    green()

    assert pipeline.scorer.stop() == 0
    red("no-scorer", "No scorer answers")
    pipeline.scorer = pipeline.start("score")
    green()

    pipeline.labels = False
    red("no-labels", "No labels since")
    pipeline.labels = True
    green()

    pipeline.garbled = True
    red("dead-letters", "Many dead letters")
    pipeline.wait(lambda: "not valid JSON" in pipeline.problems()["dead-letters"]["text"])
    pipeline.garbled = False
    green()
    pipeline.wait(lambda: pipeline.alerts("dead-letters", "info"))


def test_labels_that_stop_are_not_taken_for_selective_ones_and_the_known_date_stands_still(
    open_pipeline, page
):
    pipeline = open_pipeline(maturity="1s").up()
    verdict = look(page, pipeline)
    pipeline.burst(2000)
    pipeline.wait(lambda: pipeline.count("outcomes") == 2000)
    known = pipeline.board()["status"]["labels"]["known_until"]
    # The unlabelled events are nearly all of one class, so a test of labelled shares would find a dependence.
    for _ in range(4):
        time.sleep(1.5)
        pipeline.send(pipeline.event_records(pipeline.take(1000), size=4.0))
    pipeline.wait(lambda: pipeline.count("matured") == 6000)

    pipeline.named("no-labels")
    expect(page.locator("#notices")).to_contain_text("No labels since")
    expect(verdict).not_to_contain_text("biased")
    assert pipeline.board()["status"]["labels"]["known_until"] == known
    pipeline.burst(500)
    pipeline.wait(lambda: pipeline.count("outcomes") == 2500)
    assert (pipeline.board()["status"]["paused"], pipeline.alerts("selective-labels")) == (None, [])


def test_a_new_pipeline_says_what_it_lacks_and_a_stopped_one_keeps_its_figures_as_old(open_pipeline, page):
    pipeline = open_pipeline(stale_after="1h").up()
    verdict, notices = look(page, pipeline), page.locator("#notices")
    expect(verdict).to_have_text("Waiting for events")
    expect(notices).to_contain_text(pipeline.topics.events)
    pipeline.send(pipeline.event_records(first := pipeline.take(1)))
    expect(verdict).to_have_text("Waiting for labels")
    expect(notices).to_contain_text(pipeline.topics.labels)
    pipeline.send(pipeline.label_records(first))
    expect(verdict).to_have_text("Too few outcomes to judge")
    expect(notices).to_contain_text("1 outcome,")

    pipeline.burst(1500)
    pipeline.wait(lambda: pipeline.count("outcomes") == 1501)
    status = pipeline.board()["status"]
    coverage = status["rolling"]["coverage"]
    expect(page.locator("#coverage output")).to_have_text(f"{coverage['value']:.1%}")
    expect(page.locator("#coverage small")).to_contain_text("over the last 1,000 outcomes, of events from")
    by_class = status["rolling_by_class"].values()
    assert sum(share["count"] for share in by_class) == 1000
    assert sum(share["count"] * share["value"] for share in by_class) == pytest.approx(
        1000 * coverage["value"]
    )
    shown = page.locator("#classes td:nth-child(2)").all_inner_texts()
    assert sum(int(re.search(r"of (\d+)", cell)[1]) for cell in shown) == 1000

    assert (pipeline.monitor.stop(), pipeline.scorer.stop()) == (0, 0)
    expect(verdict).to_have_text("No answer from the monitor")
    expect(notices).to_contain_text("These figures are old")
    moment = page.locator("#moment").inner_text()
    page.wait_for_timeout(2500)
    assert page.locator("#moment").inner_text() == moment
    expect(page.locator("#coverage output")).to_have_text(f"{coverage['value']:.1%}")
    expect(page.locator("#classes tbody tr")).to_have_count(3)


def test_a_dip_within_one_burst_is_drawn_and_a_feature_that_stops_is_named_as_missing(open_pipeline, page):
    pipeline = open_pipeline(stale_after="1h", window=200)
    pipeline.create(pipeline.topics.events)
    pipeline.up()
    look(page, pipeline)
    numbers = pipeline.take(4000)
    names = np.where((np.arange(4000) // 200) == 10, np.roll(DATA.labels[numbers], 1), DATA.labels[numbers])
    pipeline.send(pipeline.event_records(numbers))
    pipeline.wait(lambda: pipeline.count("observations") == 4000)
    pipeline.send(pipeline.label_records(numbers, names=names))
    pipeline.wait(lambda: pipeline.count("outcomes") == 4000)
    pipeline.wait(lambda: min(point.get("coverage", 1) for point in pipeline.board()["points"]) < 0.6)
    assert pipeline.board()["status"]["rolling"]["coverage"]["value"] > 0.8
    expect(page.locator("#coverage svg text").first).to_have_text(re.compile(r"^[0-5]?0%"))

    pipeline.send(pipeline.event_records(pipeline.take(1000), speed=None))
    [alert] = pipeline.wait(lambda: pipeline.alerts("shift"))
    assert 'were missing "speed"' in alert["seen"]
    expect(page.locator("#drifting .rows")).to_have_text(re.compile(r"speed\d+% missing"))
    pipeline.send(pipeline.event_records(pipeline.take(600), speed=None))
    pipeline.wait(lambda: pipeline.count("observations") == 5600)
    assert pipeline.board()["status"]["drift"]["time"] == alert["time"]


@pytest.mark.parametrize(("topic", "hours"), [("events", 6), ("labels", -6)])
def test_a_wrong_clock_is_named_while_it_lasts(open_pipeline, topic, hours):
    pipeline = open_pipeline(stale_after="8s", window=4000)
    # By default a broker refuses a timestamp that is over an hour ahead.
    pipeline.create(getattr(pipeline.topics, topic), message_timestamp_after_max_ms=10**9)
    pipeline.up().feed()
    pipeline.wait(lambda: pipeline.count("outcomes") > 200)
    numbers, wrong = range(50_000, 50_200), time.time() + 3600 * hours
    stamps = {"events": None, "labels": None, topic: wrong}
    pipeline.send(
        pipeline.event_records(numbers, stamps["events"]) + pipeline.label_records(numbers, stamps["labels"])
    )
    assert f"{getattr(pipeline.topics, topic)} are stamped 6 hours" in pipeline.named("clock-skew")["text"]
    pipeline.healthy()


def test_a_candidate_that_waits_is_shown_beside_the_live_model_with_commands_that_work(open_pipeline, page):
    pipeline = open_pipeline(stale_after="1h", approve=True, refresh_interval=0).up("recalibrate")
    look(page, pipeline)
    store, banner = Store(str(pipeline.store)), page.locator("#approval")
    live = store.live().version
    expect(banner).to_be_hidden()

    def drift():
        numbers = pipeline.take(130)
        turned = [pets.CLASSES[pets.CLASSES.index(name) - 1] for name in DATA.labels[numbers]]
        pipeline.send(pipeline.event_records(numbers) + pipeline.label_records(numbers, names=turned))
        time.sleep(0.5)
        return [alert for alert in pipeline.alerts("proposal") if alert["details"]["step"] == "refresh"]

    [waiting] = pipeline.wait(drift)
    [earlier] = [alert for alert in pipeline.alerts("proposal") if alert != waiting]
    expect(banner.locator("tbody tr").first).to_have_text(f"Version{live}{waiting['model']}")
    old, new = map(float, banner.locator("tbody tr").nth(2).locator("td").all_inner_texts())
    assert new < old
    expect(page.locator("#timeline")).to_contain_text(f"Proposal of {earlier['model']}, superseded")
    assert f"promote {earlier['model']}" not in page.locator("body").inner_text()

    promote, roll_back, unpin = (shlex.split(line)[1:] for line in banner.locator("code").all_inner_texts())
    pipeline.run(*promote)
    expect(banner).to_be_hidden()
    assert store.live().version == waiting["model"]
    pipeline.run(*roll_back)
    pipeline.run(*unpin)
    assert (store.live().version, store.live().pinned) == (live, False)
    expect(page.locator("#timeline")).to_contain_text("Unpinned by hand")
    expect(banner).to_be_hidden()


def test_each_of_77_classes_with_long_names_can_be_found_and_read(open_pipeline, page):
    names = np.array([f"card_payment_not_recognised_after_refund_{n:02}" for n in range(77)], dtype=object)
    rng, truth = np.random.default_rng(0), np.arange(4620) % 77
    numbers = np.c_[truth % 9, truth // 9] + rng.normal(0, 0.3, (len(truth), 2))
    data = Labelled(pets.SCHEMA, Rows(numbers, np.full((len(truth), 1), "short", object)), names[truth])
    made, pipeline = train(data[:2310], Recipe(teacher="linear"), Policy()), open_pipeline(stale_after="1h")
    store = Store(str(pipeline.store))
    store.promote(store.add(made.model, made.provenance, made.teacher).version, reason="trained")
    pipeline.up()
    rest = range(2310, 4620)
    events = [pets.event(n, dict(zip(("size", "speed"), numbers[n].tolist(), strict=True))) for n in rest]
    pipeline.send(
        [Record(pipeline.topics.events, event.value) for event in events]
        + pipeline.label_records(rest, names=data.labels[rest])
    )
    pipeline.wait(lambda: pipeline.count("outcomes") == len(rest))
    look(page, pipeline)

    rows, recent = page.locator("#classes tbody th"), pipeline.board()["status"]["rolling_by_class"]
    expect(rows).to_have_count(77)
    shares = [recent[name]["value"] for name in rows.all_inner_texts()]
    assert shares == sorted(shares)
    assert rows.evaluate_all("cells => cells.every(cell => cell.scrollWidth <= cell.clientWidth)")
    page.get_by_role("searchbox", name="Find a class").fill("REFUND_42")
    expect(rows).to_have_text([names[42]])
