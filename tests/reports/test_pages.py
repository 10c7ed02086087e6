import base64
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import msgspec
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.predictor import Predictor
from stream_cp.api.replaying import replaying
from stream_cp.api.training import labelled_rows, train_and_promote
from stream_cp.reports import evaluation_charts
from stream_cp.reports.evaluation import Trial, evaluate
from stream_cp.reports.evaluation_page import write_evaluation
from stream_cp.reports.replay_charts import Rolling, draw_timeline
from stream_cp.reports.replay_page import write_replay
from stream_cp.settings.commands import Replaying
from stream_cp.settings.given import Given
from stream_cp.simulation.replay import Trace
from stream_cp.store.store import Store
from stream_cp.tables.table import Table

NAMES = ["<i>a</i> & b", r"$\nope{$", "_hidden", "猫"]
FILE = "<u>$x$.csv"
QUICK = ["--label", "label", "--teacher", "linear", "--student", "exact"]


class Page(HTMLParser):
    """What a reader sees: the words of the page, and those of each chart."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = re.sub(r"\s+", " ", self.text)
        images = [base64.b64decode(link.split(",")[1]) for link in self.links if "image/svg" in link]
        self.charts = [{text.strip() for text in ElementTree.fromstring(svg).itertext()} for svg in images]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    truth = rng.integers(len(NAMES), size=900)
    return pl.DataFrame({"x": truth + rng.normal(0, 0.5, len(truth)), "label": np.array(NAMES)[truth]})


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    """The data, and the store of a model that is calibrated class by class."""
    folder = tmp_path_factory.mktemp("pages")
    frame.write_csv(folder / FILE)
    given = Given({"label": "label", "teacher": "linear", "student": "exact", "mondrian": True})
    train_and_promote(Table.from_frame(frame), Store(str(folder / "models")), given)
    return folder


@pytest.fixture(scope="module")
def trial(frame, folder):
    bundle = Store(str(folder / "models")).choose(None)
    rows = labelled_rows(Table.from_frame(frame), Given({"label": "label"}), bundle.model.schema)
    return Trial.run(
        bundle.model, bundle.model, Predictor.of(bundle, {}).decider, rows, list(map(str, range(len(rows))))
    )


@pytest.fixture(scope="module")
def replay(frame):
    given = Given({"label": "label", "warmup": 600, "teacher": "linear", "student": "exact"})
    with replaying(Table.from_frame(frame), given) as (_, steps):
        return list(steps)[-1]


def with_coverage(replay, covered):
    trace = Trace(covered, covered, *np.ones((3, len(covered))), miss=np.full(len(covered), np.nan))
    labels = np.where(np.isnan(covered), None, "cat")
    return replace(replay, trace=trace, never_updated=trace, labels=labels, done=len(covered))


def test_evaluate_writes_a_page_that_needs_no_network_and_shows_names_as_plain_text(run, folder):
    arguments = ["--label", "label", "--store", folder / "models", "--json", "--report", folder / "e.html"]
    figures = json.loads(run("evaluate", folder / FILE, *arguments).out)
    page = Page(folder / "e.html")
    validation, _, classes, scores = page.charts
    assert f"Emitted coverage{figures['coverage']:.1%}" in page.text
    assert f"Raw coverage{figures['raw_coverage']:.1%}" in page.text
    assert all(link.startswith("data:") for link in page.links)
    assert not page.tags & {"i", "u", "script"}
    assert {"Exact, raw", "Exact, emitted", "Student, raw", "Student, emitted", "The promise"} <= validation
    assert FILE in page.text
    for name in NAMES:
        assert name in page.text
        assert name in classes
        assert any(text.startswith("Threshold") and text.endswith(name) for text in scores)


def test_the_curves_pass_through_the_headline_figures(trial):
    result, figure = evaluate(trial), Figure()
    evaluation_charts.draw_validation(figure, evaluation_charts.curves(trial), result.delta)
    sizes = Figure()
    evaluation_charts.draw_sizes(sizes, evaluation_charts.curves(trial), result.delta)

    def height(figure, label):
        x, y = next(line for line in figure.axes[0].lines if line.get_label() == label).get_data()
        return y[np.abs(x - (1 - result.delta)).argmin()]

    assert height(figure, "Student, emitted") == pytest.approx(result.coverage)
    assert height(figure, "Student, raw") == pytest.approx(result.raw_coverage)
    assert height(sizes, "Student, emitted") == pytest.approx(result.set_size)
    assert height(sizes, "Student, raw") == pytest.approx(result.raw_set_size)


def test_a_page_copes_with_no_exact_model_and_no_known_class(trial, tmp_path):
    trial = replace(trial, exact=None, truth=np.full_like(trial.truth, -1))
    write_evaluation(tmp_path / "e.html", trial, evaluate(trial), model="1", data="x.csv")
    page = Page(tmp_path / "e.html")
    assert "Student, raw" in page.charts[0]
    assert "Exact, raw" not in page.charts[0]
    assert "count as misses: 900" in page.text


def test_a_hundred_classes_are_all_named_with_the_least_covered_first(trial):
    result, figure = evaluate(trial), Figure()
    row = result.by_class[NAMES[0]]
    by_class = {f"c{k}": msgspec.structs.replace(row, coverage=1 - k / 200) for k in range(100)}
    evaluation_charts.draw_classes(figure, msgspec.structs.replace(result, by_class=by_class))
    columns = [[label.get_text() for label in axes.get_yticklabels()] for axes in figure.axes]
    assert [name for column in columns for name in column] == list(by_class)[::-1]
    assert max(map(len, columns)) <= 40


def test_replay_writes_a_page_with_the_figures_of_its_summary(run, folder):
    done = run("replay", folder / FILE, *QUICK, "--warmup", 600, "--json", "--report", folder / "r.html")
    summary, page = json.loads(done.out), Page(folder / "r.html")
    assert f"{summary['coverage']:.1%}{summary['never_updated']['coverage']:.1%} never updated" in page.text
    assert {"Emitted coverage", "Emitted set size", "Never updated"} <= page.charts[0]
    assert {"Raw coverage", "Raw set size"} <= page.charts[1]
    assert all(link.startswith("data:") for link in page.links)
    assert "r.html" in done.err


def test_every_alert_is_listed_as_plain_text_and_refreshes_keep_to_their_lane(replay, tmp_path):
    alert = Alert(id="a", time=0, kind="new-class", model=None, seen=NAMES[0], expected="", action="")
    swaps = [*((at, "2", "refresh") for at in range(250)), (260, "3", "refit")]
    replay, figure = replace(replay, alerts=[(at, alert) for at in range(30)], swaps=swaps), Figure()
    write_replay(tmp_path / "r.html", replay, Replaying(), data=FILE)
    page = Page(tmp_path / "r.html")
    assert page.text.count(NAMES[0]) == 30 + 1, "once for each alert, and once among the classes"
    assert not page.tags & {"i", "u"}
    assert {"Alerts (30)", "Repairs (1)", "Refreshes (250)"} <= page.charts[0]
    draw_timeline(figure, replay, raw=False)
    assert [len(axes.lines) + len(axes.collections) for axes in figure.axes[2:]] == [2, 2]


@pytest.mark.parametrize(("covered", "words"), [([1.0], "100.0%"), ([np.nan] * 50, "coverage is unknown")])
def test_a_page_copes_with_one_event_or_no_labels(replay, tmp_path, covered, words):
    write_replay(tmp_path / "r.html", with_coverage(replay, np.array(covered)), Replaying(), data="x.csv")
    text = Page(tmp_path / "r.html").text
    assert words in text
    assert "nan" not in text.split()


def test_a_missing_label_is_no_miss_and_a_stretch_without_labels_is_a_gap(replay):
    covered = np.tile([1, np.nan], 10_000)
    covered[8_000:12_000] = np.nan
    rolling = Rolling(with_coverage(replay, covered))
    in_gap = (rolling.ends - rolling.window >= 7_999) & (rolling.ends <= 12_000)
    assert in_gap.any()
    np.testing.assert_array_equal(rolling.mean(covered), np.where(in_gap, np.nan, 1))


@pytest.mark.parametrize("command", ["evaluate", "replay"])
@pytest.mark.parametrize(
    ("report", "words"), [("absent/r.html", "cannot write"), ("x.csv", "overwrite the data")]
)
def test_a_bad_report_path_is_refused_before_anything_is_read(run, tmp_path, command, report, words):
    done = run(
        command, tmp_path / "x.csv", "--label", "y", "--store", tmp_path, "--report", tmp_path / report
    )
    assert words in done.error
    assert not list(tmp_path.iterdir())


def test_on_paper_every_table_of_an_evaluation_fits_the_page(page, frame, run, tmp_path):
    frame.write_csv(tmp_path / "rows.csv")
    assert run("train", "rows.csv", "--store", "store", *QUICK).error is None
    assert (
        run("evaluate", "rows.csv", "--store", "store", "--label", "label", "--report", "a.html").error
        is None
    )
    # This is the width of A4 paper between margins of 20 mm.
    page.set_viewport_size({"width": 642, "height": 900})
    page.emulate_media(media="print")
    page.goto((tmp_path / "a.html").as_uri())
    rights = page.locator("table").evaluate_all("tables => tables.map(t => t.getBoundingClientRect().right)")
    assert len(rights) >= 2
    assert max(rights) <= 642
