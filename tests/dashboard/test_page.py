"""The page in a real browser."""

import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from stream_cp.dashboard.history import History
from stream_cp.dashboard.recorder import dashboard_routes
from stream_cp.dashboard.site import Present
from stream_cp.maths.conformal import Share
from stream_cp.ops.web import serving
from stream_cp.services.monitor.health import of_figures
from stream_cp.services.monitor.problems import Health
from tests.dashboard.markup import CLASSES, FEATURE, MARKUP

SHORT_DEMO = """
from stream_cp import cli
from stream_cp.simulation import digits as demo
demo.EVENTS = 500
cli.main()
"""


def health_of(status):
    return Health.of(list(of_figures(status, 0.0)) if status else [])


@contextmanager
def showing(page, status, history, role="active"):
    """Gives the address, and a list whose one item is the status that is served."""
    served = [status]
    with serving(
        "127.0.0.1", 0, dashboard_routes("pets", lambda: Present(role, *served, health_of(*served)), history)
    ) as address:
        page.goto(address)
        expect(page.locator("#name")).to_have_text("pets")
        yield address, served


def reads(page, selector, value):
    """To within the last digit shown, as Python and JavaScript round halves differently."""
    shown = page.locator(selector).inner_text().removesuffix("%")
    assert float(shown) == pytest.approx(value, abs=0.51 * 0.1 ** len(shown.partition(".")[2]))


def covering(status, share):
    return replace(status, rolling=replace(status.rolling, coverage=Share.of(share, 1000)), alarms=[])


def test_every_panel_shows_the_monitors_figures(page, watched):
    status, history = watched
    with showing(page, status, history):
        reads(page, "#coverage output", 100 * status.rolling.coverage.value)
        expect(page.locator("#coverage .figure")).to_contain_text("target of 90.0%")
        expect(page.locator("#coverage svg path")).to_have_class(["band", "target", "line"])
        reads(page, "#set-size output", status.rolling.set_size)
        reads(page, "#abstentions output", 100 * status.rolling.review_rate)
        expect(page.locator("#throughput .figure")).to_have_text("10 events a second, 250 ms behind")
        expect(page.locator("#validation circle")).to_have_count(len(status.by_level))
        expect(page.locator("#labels")).to_contain_text(
            re.compile(r"Labelled share100.0%Median delay[\d.]+ s")
        )
        expect(page.locator("#timeline li")).to_have_count(len(history.alerts) + 1)
        expect(page.locator("#timeline")).to_contain_text("Coverage alert")
        assert not re.search("NaN|undefined|null|Infinity", page.locator("body").inner_html())


def test_names_that_hold_markup_stay_text(page, watched):
    status, history = watched
    with showing(page, status, history):
        assert sorted(page.locator("#classes bdi").all_text_contents()) == sorted(CLASSES)
        expect(page.locator("#drifting bdi")).to_have_text([FEATURE])
        expect(page.locator("#timeline")).to_contain_text(f"Trained on {MARKUP}")
        expect(page.locator("#timeline")).to_contain_text(FEATURE)
        expect(page.locator("body :is(b, i, u, script)")).to_have_count(0)


def test_the_page_is_read_only_and_loads_from_its_own_server_alone(page, watched):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    with showing(page, *watched) as (address, _):
        assert all(url.startswith(address) for url in requests)
        with urllib.request.urlopen(address) as response:
            policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert set(re.findall(r" ('\S+')", policy.replace(";", ""))) == {"'none'", "'self'", "'script'"}
        with pytest.raises(urllib.error.HTTPError, match="501"):
            urllib.request.urlopen(f"{address}dashboard.json", b"{}")


def test_the_verdict_follows_the_monitor_and_says_when_it_is_gone(page, watched):
    status, history = watched
    with showing(page, covering(status, 0.89), history) as (_, served):
        expect(page.locator("#verdict")).to_have_text("Coverage holds")
        served[0] = covering(status, 0.8)
        expect(page.locator("#verdict")).to_have_text("Coverage is below target")
        served[0] = replace(status, paused="only reviews get labels", paused_by="selective-labels")
        expect(page.locator("#notices")).to_contain_text("Only reviews get labels")
    expect(page.locator("#verdict")).to_have_text("No answer from the monitor")


def test_a_monitor_with_nothing_to_show_says_why(page):
    with showing(page, None, History(), "standby"):
        expect(page.locator("#verdict")).to_contain_text("On standby")
        assert not re.search("NaN|undefined", page.locator("body").inner_html())


def test_time_without_a_monitor_is_a_gap_and_pointing_reads_the_past(page, watched):
    status, history = watched
    points = history.points[2:20] + history.points[40:]
    with showing(page, status, replace(history, points=points)):
        expect(page.locator("#coverage .line")).to_have_count(2)
        page.locator("#coverage svg").hover(position={"x": 42, "y": 100})
        reads(page, "#coverage output", 100 * points[0].coverage)


@pytest.mark.parametrize(("coverage", "lowest"), [(1.0, "80%"), (0.55, "50%")])
def test_a_wide_interval_in_the_past_does_not_stretch_the_axis(page, watched, coverage, lowest):
    status, history = watched
    first, *later = [replace(p, target=0.9, coverage=0.9, low=0.88, high=0.92) for p in history.points]
    points = [replace(first, coverage=coverage, low=0.03, high=1.0), *later]
    with showing(page, status, replace(history, points=points)):
        expect(page.locator("#coverage svg text").first).to_have_text(lowest)
        band = page.locator("#coverage path.band").evaluate("p => p.getBBox().y + p.getBBox().height")
        assert band == pytest.approx(
            float(page.locator("#coverage .grid").first.get_attribute("y1")), abs=0.01
        )


def test_refreshes_in_a_row_share_one_entry(page, watched):
    status, history = watched
    refreshes = [
        replace(history.models[0], version=f"{n}-a", time=n, reason="refresh: it helps") for n in (2, 3, 4)
    ]
    with showing(page, status, History(models=history.models + refreshes)):
        expect(page.locator("#timeline li")).to_have_count(2)
        page.get_by_text("2 earlier refreshes").click()
        expect(page.get_by_text("Model 2-a")).to_be_visible()


def test_the_page_fits_a_phone_even_with_many_long_names(page, watched):
    status, history = watched
    by_class = {f"{'long' * 50}{n}": Share.of(1 - n / 500, 100) for n in range(300)}
    page.set_viewport_size({"width": 360, "height": 700})
    with showing(page, replace(status, by_class=by_class, rolling_by_class=by_class), history):
        expect(page.locator("#classes bdi").first).to_contain_text("299")
        expect(page.locator("#classes .note")).to_contain_text("All 300 classes")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_demo_serves_its_dashboard_until_interrupted(page):
    command = [sys.executable, "-c", SHORT_DEMO, "demo", "--dashboard"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(re.search(r"http\S+", demo.stdout.readline())[0])
            assert any("Ctrl-C" in line for line in demo.stdout)
            expect(page.locator("#moment")).to_contain_text("The stream has ended")
            expect(page.locator("#classes bdi")).to_have_count(10)
            expect(page.locator("#timeline")).to_contain_text("Trained on 900 rows")
            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()


CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const behind = (node) => (node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const worded = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const seen = [...document.querySelectorAll("body *")].filter((node) => worded(node) && node.checkVisibility());
  return seen.map((node) => {
    const style = getComputedStyle(node), ink = node.tagName === "text" ? style.fill : style.color;
    const [front, back] = [luminance([ink]), luminance(behind(node))];
    return [Math.max(front / back, back / front), node.textContent];
  });
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("share", [0.9, 0.87, 0.5], ids=["good", "warning", "bad"])
def test_all_text_has_the_contrast_that_wcag_asks_for(page, watched, scheme, share):
    page.emulate_media(color_scheme=scheme)
    with showing(page, covering(watched[0], share), watched[1]):
        ratios = page.evaluate(CONTRAST)
    assert len(ratios) > 80
    assert [entry for entry in ratios if entry[0] < 4.5] == []


def test_a_keyboard_reaches_every_control_and_reads_past_values(page, watched):
    with showing(page, *watched):
        reached = []
        for _ in range(6):
            page.keyboard.press("Tab")
            reached.append(page.locator(":focus").aria_snapshot().partition("\n")[0])
        roles = [re.match(r'''- '?(\w+) "''', entry)[1] for entry in reached]
        assert roles == ["combobox", "link", "link", "img", "list", "group"]
        page.locator("#coverage svg").focus()
        for _ in range(3):
            page.keyboard.press("ArrowLeft")
        reads(page, "#coverage output", 100 * watched[1].points[-4].coverage)
        expect(page.locator("#reading")).to_contain_text("against a target of 90.0%, at ")
        for term in ("Coverage", "Abstention", "Raw coverage", "Known up to"):
            expect(page.locator("#terms").get_by_text(term, exact=True)).to_be_visible()
