"""The fraud recipe in docs/labels.md: 0.3% of payments are fraud, only fraud is reported, and 30 days late."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import betabinom

from stream_cp.store.store import Store

DAY, PER_DAY, WARMUP_DAYS = 86_400, 1000, 100
FRAUD_DELTA = 0.1
MANUAL = (Path(__file__).parents[2] / "docs/labels.md").read_text().replace("\\\n", " ")
RECIPE = re.search(r"^stream-cp (replay .*)", MANUAL, re.M)[1].split()


def payments(days, seed, *, drift_day=None):
    """Days count from the end of the warm-up. From `drift_day`, fraud shows in other features."""
    rng = np.random.default_rng(seed)
    day = np.arange(-WARMUP_DAYS * PER_DAY, days * PER_DAY) / PER_DAY
    fraud, features = rng.random(len(day)) < 0.003, rng.normal(size=(len(day), 4))
    moved = day >= (np.inf if drift_day is None else drift_day)
    features[fraud & ~moved, :2] += 2.8
    features[fraud & moved, 2:] += 2.8
    paid = 1.7e9 + day * DAY
    pl.DataFrame(features, schema=list("abcd")).with_columns(
        paid=paid,
        reported=pl.Series(np.where(fraud, paid + 30 * DAY, np.nan)).fill_nan(None),
        label=pl.Series(["fraud" if is_fraud else None for is_fraud in fraud]),
    ).write_parquet("payments.parquet")
    return day[day >= 0], fraud[day >= 0]


def replayed(run):
    """The summary, and each payment's set."""
    summary = json.loads(run(*RECIPE, "--store", "s", "--output", "o.jsonl", "--json").out)
    sets = [json.loads(line)["set"] for line in Path("o.jsonl").read_text().splitlines()]
    return (
        summary,
        np.array(["fraud" in found for found in sets]),
        np.array(["legit" in found for found in sets]),
    )


def fewest_covered(frauds, calibration_rows):
    """Misses vary with the events, and with the few frauds that the calibration was made from."""
    misses = int(FRAUD_DELTA * (calibration_rows + 1))
    return betabinom.ppf(0.001, frauds, calibration_rows + 1 - misses, misses)


def test_with_default_settings_train_warns_about_the_rare_class(run):
    payments(0, seed=0)
    done = run(
        "train",
        "payments.parquet",
        "--label",
        "label",
        "--unlabelled",
        "class:legit",
        "--drop",
        "paid",
        "--drop",
        "reported",
        "--store",
        "s",
    )
    assert '"fraud"' in done.err
    assert "--mondrian" in done.err


def test_without_drift_fraud_is_covered_and_nothing_alerts(run):
    _, fraud = payments(120, seed=1)
    summary, suspected, cleared = replayed(run)
    calibration_rows = Store("s").choose("1").model.calibration.rows[0]
    assert suspected[fraud].sum() >= fewest_covered(fraud.sum(), calibration_rows)
    assert cleared[~fraud].mean() >= 0.98 - 4 * np.sqrt(0.02 * 0.98 / (~fraud).sum())
    assert suspected[~fraud].mean() < 0.02
    assert summary["alerts"] == 0
    labels = summary["monitor"]["labels"]
    assert labels["median_delay"] == pytest.approx(30 * DAY, rel=0.05)
    assert labels["known_until"] == pytest.approx(1.7e9 + 89 * DAY, abs=DAY)


def test_a_new_kind_of_fraud_is_caught_and_repaired(run):
    day, fraud = payments(180, seed=2, drift_day=10)
    summary, suspected, _ = replayed(run)
    before, after = (day >= 10) & (day < 40), day >= 130
    assert suspected[fraud & before].mean() < 0.3
    first = next(event for event, alert in summary["timeline"] if alert["severity"] == "warning")
    assert 41 < day[first] < 50
    assert suspected[fraud & after].sum() >= fewest_covered((fraud & after).sum(), calibration_rows=30)
    # Covering fraud by suspecting everything would be no repair.
    assert suspected[~fraud & after].mean() < 0.1
