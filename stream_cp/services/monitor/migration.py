"""Brings a monitor's state from an earlier format to the present one.

It reads plain MessagePack values, in which an array is its type, its shape and its bytes. So it does not depend on
the classes of an earlier format. It works within the caller's transaction, so that a crash leaves the old state whole.
"""

import sqlite3
from collections import Counter
from typing import Any

import numpy as np
from msgspec import msgpack

from stream_cp.join.early_labels import EarlyLabels
from stream_cp.maths.histogram import FadingHistogram
from stream_cp.model.calibration import student_id
from stream_cp.model.columns import pack, unpack


def migrate_from_format_1(sql: sqlite3.Connection) -> None:
    """To format 2."""
    if sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'blocks'").fetchone():
        sql.execute("ALTER TABLE blocks ADD COLUMN arrived REAL")
        sql.execute("UPDATE blocks SET arrived = time")
    if sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'early'").fetchone():
        sql.execute("ALTER TABLE early ADD COLUMN arrived REAL")
        sql.execute("UPDATE early SET arrived = time")
        sql.execute("DROP INDEX early_by_time")
    stored = {name: msgpack.decode(value) for name, value in sql.execute("SELECT name, value FROM state")}
    if old := stored.get("monitor"):
        kept = ("counts", "statistics", "latest", "known_until", "unknown_classes", "drift")
        delays, clock = old["delays"], stored.get("time", 0.0)
        state = {name: old[name] for name in kept} | {
            "join": {"sampling": old["budget"], "delays": delays, "waits": delays, "clock": clock},
            "feedback": _feedback(old["watches"], old["latest"]),
            "selective_labels": old["selection"],
            "review_budget": old["reviews"],
        }
        sql.execute("REPLACE INTO state VALUES ('monitor', ?)", (pack(state),))


def migrate_from_format_2(sql: sqlite3.Connection) -> None:
    """Format 2 had a row for each early label."""
    if sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'early'").fetchone():
        early = EarlyLabels(sql, Counter())
        rows = sql.execute("SELECT key, label, time, arrived, awaited FROM early ORDER BY place")
        while some := rows.fetchmany(100_000):
            keys, names, times, arrived, awaited = zip(*some, strict=True)
            early.park(np.array(keys), np.array(names, object), *map(np.array, (times, arrived, awaited)))
        sql.execute("DROP TABLE early")


def _feedback(saved: dict[str, tuple[str, bytes]], latest: dict[str, Any] | None) -> dict[str, Any]:
    """Format 1 had a "watch" for each calibration, and each held its own copy of what they shared."""
    watches = {calibration: msgpack.decode(state) for calibration, (_, state) in saved.items()}
    if not watches or latest is None:
        return {}
    serving = watches.get(latest["seal"]) or list(watches.values())[-1]
    shift = dict(serving["warning"])
    shift["reference_blocks"], shift["alarmed_at"] = shift.pop("patience"), shift.pop("warned")
    return {
        "tracker": _tracker(watches, serving["ledger"]),
        "calibrations": {id: _calibration_monitor(saved[id][0], watch) for id, watch in watches.items()},
        "serving": latest["seal"],
        "shift": shift,
    }


def _tracker(watches: dict[str, Any], ledger: dict[str, Any]) -> dict[str, Any]:
    published = {id: watch["published"] for id, watch in watches.items() if watch["published"]}
    # A revision is now a count of labels. The count goes on from the highest one that any scorer can hold.
    labels = max((thresholds["revision"] for thresholds in published.values()), default=0)
    delays = FadingHistogram()
    if in_flight := ledger["in_flight"]:
        delays.add([in_flight], np.inf, repeats=int(in_flight) + 1)
    return {
        "labels": labels,
        "delays": delays,
        "debts": {name: ledger[name] for name in ("levels", "names", "debts", "labels")},
        "recent": {student_id(id): watch["recent"] for id, watch in watches.items()},
        "published": published,
    }


def _calibration_monitor(model: str, watch: dict[str, Any]) -> dict[str, Any]:
    misses, labels = watch["misses"], watch["flight"]["labels"]
    # The bets are other ones now, so each of them starts from the mean of the evidence that the old ones had.
    evidence = unpack(msgpack.encode(misses["evidence"]), np.ndarray)
    mean = np.logaddexp.reduce(evidence) - np.log(len(evidence))
    coverage = {name: misses[name] for name in ("delta", "truth", "depths")}
    return {
        "model": model,
        "labels": labels,
        "new_classes": watch["new_classes"] | {"labels": labels},
        "coverage": coverage | {"evidence": np.full(len(evidence), mean), "counts": misses["tally"]},
        "classes": watch["classes"],
        "sizes": watch["sizes"],
        "standing": {
            kind: entry | {"last_found": entry["spoke"]} for kind, entry in watch["standing"].items()
        },
    }
