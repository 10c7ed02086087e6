import json
import logging
import threading
from contextlib import closing

import msgspec
import pytest

from stream_cp.adapt.alert import Alert
from stream_cp.errors import UserError
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.telemetry import telemetry
from stream_cp.ops.webhook import VARIABLE, WAITING, Webhook, webhook_url
from stream_cp.settings.commands import Process
from tests.broker import free_ports
from tests.deployment.compose import until
from tests.deployment.receiver import SECRET, receiver

ALERT = Alert(
    id="a1", time=5.0, kind="new-class", model="1-ab", seen="<!all>", expected="none", action="Wait."
)


def deliver(url):
    """The results of posting one alert, and the pauses taken on the way."""
    pauses = []
    with closing(Webhook(url, "fraud", "monitor", pauses.append)) as webhook:
        webhook.post(ALERT)
        return until(lambda: dict(webhook.counts), "a result"), pauses


def test_an_alert_is_posted_with_its_sender_and_a_line_for_chat():
    with receiver() as (url, posts):
        assert deliver(url) == ({"sent": 1}, [])
    (post,) = posts
    assert post.items() >= {"id": "a1", "seen": "<!all>", "pipeline": "fraud", "service": "monitor"}.items()
    assert post["text"].startswith("fraud: new-class: &lt;!all&gt;")


MARKUP = "*a* [b](c) <users/all> <at>d</at> &lt; https://example.com WWW.example.com {{DATE(2024)}}"


def posted(format, monkeypatch, **changes):
    """The body that a service with this `--webhook-format` posts."""
    with receiver() as (url, posts):
        monkeypatch.setenv(VARIABLE, url)
        with telemetry(Process(webhook_format=format), "fraud", "monitor", Lifecycle(), tuple, {}):
            alert = msgspec.structs.replace(ALERT, **changes)
            logging.getLogger("stream_cp").warning("an alert", extra={"alert": alert})
            return until(lambda: posts, "the post")[0]


def shown(text):
    """What a person sees of a card's text, in which no address or date function may be left whole."""
    assert [active for active in ("https://", "WWW.", "{{") if active in text] == []
    return text.replace("\N{WORD JOINER}", "")


def test_teams_gets_an_adaptive_card_whose_text_is_not_markdown(monkeypatch):
    post = posted("teams", monkeypatch, seen=MARKUP)
    [attachment] = post.pop("attachments")
    assert post == {"type": "message"}
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert (card["type"], card["version"]) == ("AdaptiveCard", "1.2")
    assert [
        (block["type"], run["type"], shown(run["text"])) for block in card["body"] for run in block["inlines"]
    ] == [
        ("RichTextBlock", "TextRun", "fraud monitor: new-class (warning)"),
        ("RichTextBlock", "TextRun", f"new-class: {MARKUP}; expected none. Wait."),
    ]


def test_google_chat_gets_only_fields_that_it_knows_and_escaped_text(monkeypatch):
    post = posted("google-chat", monkeypatch, seen=MARKUP)
    assert post.keys() == {"fallbackText", "cardsV2"}
    [section] = post["cardsV2"][0]["card"]["sections"]
    title, text = (shown(widget["textParagraph"]["text"]) for widget in section["widgets"])
    assert title == "<b>fraud monitor: new-class (warning)</b>"
    assert "&lt;users/all&gt; &lt;at&gt;d&lt;/at&gt; &amp;lt;" in text


@pytest.mark.parametrize("format", ["teams", "google-chat"])
@pytest.mark.parametrize("character", ["&", "{", "\0", "🐈"])
def test_a_long_alert_is_cut_to_fit_a_card_and_keeps_its_advice(monkeypatch, format, character):
    long = character * 50_000
    post = posted(format, monkeypatch, seen=long, expected=long, action=f"Wait. {long}")
    body = json.dumps(post, ensure_ascii=False)
    assert len(body.encode()) < 20_000
    assert "Wait." in body


@pytest.mark.parametrize(
    ("answers", "result"),
    [([503, 429, 204], "sent"), ([500] * 4, "failed"), ([404], "failed"), ([302], "failed")],
)
def test_only_passing_faults_are_tried_again_and_only_three_times(answers, result, caplog):
    with receiver(iter(answers).__next__) as (url, posts):
        assert deliver(url) == ({result: 1}, [1, 5, 25][: len(answers) - 1])
    assert len(posts) == len(answers)
    assert SECRET not in caplog.text


def test_a_dead_endpoint_is_logged_without_its_url(caplog):
    (port,) = free_ports(1)
    assert deliver(f"http://127.0.0.1:{port}/{SECRET}")[0] == {"failed": 1}
    assert caplog.messages == ["the webhook did not take alert a1: ConnectionRefusedError"]


def test_an_endpoint_that_hangs_holds_up_no_caller_and_only_so_many_alerts():
    released = threading.Event()
    with (
        receiver(lambda: released.wait() and 200) as (url, posts),
        closing(Webhook(url, "p", "s")) as webhook,
    ):
        webhook.post(ALERT)
        until(lambda: posts, "the first post")
        for _ in range(WAITING + 7):
            webhook.post(ALERT)
        assert webhook.counts == {"dropped": 7}
        released.set()
        until(lambda: webhook.counts["sent"] == WAITING + 1, "the rest")


def test_the_url_comes_from_a_file_or_else_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "")
    assert webhook_url(None) is None
    monkeypatch.setenv(VARIABLE, "http://127.0.0.1/variable")
    (tmp_path / "url").write_text("https://localhost:8443/file?key=1\n")
    assert webhook_url(None) == "http://127.0.0.1/variable"
    assert webhook_url(str(tmp_path / "url")) == "https://localhost:8443/file?key=1"


@pytest.mark.parametrize(
    "url", ["localhost/{}", "file:///{}", "http://me:{}@localhost/", "http://localhost/a {}"]
)
def test_a_bad_url_is_refused_without_being_repeated(url, monkeypatch):
    monkeypatch.setenv(VARIABLE, url.format(SECRET))
    with pytest.raises(UserError, match="must hold one URL") as refusal:
        webhook_url(None)
    assert SECRET not in str(refusal.value)


def test_a_url_given_in_place_of_its_file_is_not_repeated():
    with pytest.raises(UserError, match="cannot read the file") as refusal:
        webhook_url(f"https://localhost/{SECRET}")
    assert SECRET not in str(refusal.value)
