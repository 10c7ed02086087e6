"""Tracking, refresh, new classes and the shift alarm, on a stream of text."""

import re

import numpy as np
import pandas as pd
import pytest

import stream_cp as cp
from stream_cp.adapt.word_shift import WordShares, described
from tests.text.samples import frame, tolerance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BLOCK, RISK = 256, 0.01


def replayed(*parts, **settings):
    table = pd.concat([frame(600, 0), *parts], ignore_index=True)
    result = cp.replay(table, "intent", warmup=600, label_delay=50, delta=0.05, teacher="linear", **settings)
    found, truth = result.predictions, table.intent[600:].to_numpy()
    covered = [label in members for label, members in zip(truth, found["set"], strict=True)]
    return found.assign(
        truth=truth, right=found.prediction == truth, covered=covered, size=found["set"].map(len)
    )


def test_a_refresh_learns_words_that_were_never_seen_while_coverage_holds():
    foreign = frame(2500, 2)
    foreign["message"] = foreign.message.map(
        lambda text: "".join(chr(ord(c) + 975) if c.islower() else c for c in text)
    )
    found = replayed(frame(300, 1), foreign)

    assert found.right[300:450].mean() < 0.4
    assert found.credibility[300:350].max() < 0.2
    assert found.right[-1000:].mean() > 0.9
    assert found["size"][-1000:].mean() < 1.3
    assert found.covered[300:].mean() > 0.95 - tolerance(0.05, 2500)


@pytest.mark.parametrize("settings", [{}, {"refresh": False, "cool_down": 0}], ids=["refresh", "refit"])
def test_a_new_intent_is_learnt_and_the_old_ones_are_kept(settings):
    late = replayed(frame(300, 1), frame(2500, 2, vouchers=0.2), **settings)[-800:]
    assert late.right[late.truth == "vouchers"].mean() > 0.9
    assert late.right[late.truth != "vouchers"].mean() > 0.88


def test_the_shift_alert_names_the_words_and_a_saved_loop_goes_on_as_it_would_have(tmp_path, caplog):
    def feed(model, table, *, labels):
        answers = []
        for message, intent in zip(table.message, table.intent, strict=True):
            if labels:
                model.learn_one({"message": message}, intent)
            else:
                answers.append(model.answer_one({"message": message}).possibility)
        return answers

    model = cp.OnlineConformalClassifier(warmup=300)
    feed(model, frame(900, 0), labels=True)
    feed(model, frame(600, 1), labels=False)
    model.save(tmp_path)
    assert "shift" not in caplog.text
    resumed, changed = cp.OnlineConformalClassifier.load(tmp_path), frame(520, 2, vouchers=0.25)

    answers = feed(resumed, changed, labels=False)
    assert re.search(r'the words that changed in "message" are .*"voucher" \(0% to \d+%\)', caplog.text)
    assert feed(model, changed[:50], labels=False) == answers[:50]


def zipf_blocks(rng, count, topic=lambda block: 0.0):
    """Texts of 12 words from a long-tailed vocabulary. `topic` gives the share that also holds the word "outage"."""
    for block in range(count):
        extra = rng.random(BLOCK) < topic(block)
        texts = (" ".join(f"w{n}" for n in row) for row in rng.zipf(1.2, (BLOCK, 12)).tolist())
        yield [text + " outage" * bool(more) for text, more in zip(texts, extra, strict=True)]


def changes(blocks):
    shares, found = WordShares(0), []
    for block in blocks:
        shares.add(block)
        found.append(shares.end_block(BLOCK, 3, RISK))
    return found, shares


def test_without_a_change_no_word_is_named_and_the_state_stays_bounded():
    # A run's risk is 1%, so two alarms in ten runs would have a chance of under 0.5%.
    runs = [changes(zipf_blocks(np.random.default_rng(seed), 40)) for seed in range(10)]
    assert sum(any(found) for found, _ in runs) <= 1
    assert max(len(shares.reference) for _, shares in runs) <= 10_000


def test_a_word_that_appears_in_a_tenth_of_the_events_is_named_unless_it_always_comes_and_goes():
    rng = np.random.default_rng(0)
    found, _ = changes(zipf_blocks(rng, 11, lambda block: 0.1 * (block == 10)))
    assert [list(each) for each in found] == [[]] * 10 + [["outage"]]
    assert not any(changes(zipf_blocks(rng, 20, lambda block: 0.3 * (block % 2)))[0])


def test_a_control_character_is_named_as_text():
    assert described({"\x1b": (0.0, 0.5), "<": (0.25, 0.0)}) == r'"\x1b" (0% to 50%), "<" (25% to 0%)'
