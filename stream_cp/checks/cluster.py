"""Checks a pipeline's topics, their settings, and the rights of the user that the services log in as."""

from collections.abc import Callable, Iterator, Mapping

from stream_cp.checks.finding import Finding
from stream_cp.errors import UserError
from stream_cp.ops.topic_watch import record_limit
from stream_cp.ops.topics import needed_topics, retention
from stream_cp.services.monitor.problems import span
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import MAX_RECORD_BYTES, AccessDenied, Admin, Description, Interrupted, Topic
from stream_cp.transports.cluster import create_topic

_NEEDED_RIGHTS = {
    "events": {"READ"},
    "labels": {"READ"},
    "predictions": {"WRITE"},
    "dead_letters": {"WRITE"},
    "alerts": {"WRITE"},
}
"""The internal topics need both."""
_UNKEYED = ("observations", "examples", "alerts", "dead_letters")
"""A compacted topic refuses a record that has no key, and these get such records."""


def check_topics(admin: Admin, pipeline: Pipeline, horizon: float) -> Iterator[Finding]:
    jobs = {name: job for job, name in pipeline.topics._asdict().items()}
    for topic in needed_topics(pipeline, "scorer", "monitor", "recalibrator"):
        try:
            if found := admin.describe([topic.name]).get(topic.name):
                yield from _of_topic(admin, topic.name, jobs[topic.name], found, horizon)
            else:
                yield _of_missing_topic(admin, topic, create=pipeline.create_topics)
        except UserError as error:
            yield Finding(topic.name, "error", str(error))


def check_rights(admin: Admin, name: str, *, exactly_once: bool) -> Iterator[Finding]:
    groups = [f"{name}.{service}" for service in ("scorer", "monitor", "recalibrator")]
    # Each scorer that uses transactions makes up an id that begins with its group's name.
    ids = groups[1:] + [f"{groups[0]}.ANY"] * exactly_once
    for subject, right, answers in (
        ("consumer groups", "Read", {group: _asked(admin.may_join, group) for group in groups}),
        ("transactional ids", "Write", {id: _asked(admin.may_transact, id) for id in ids}),
    ):
        if denied := [each for each, allowed in answers.items() if allowed is False]:
            yield Finding(subject, "error", f"this user lacks the right {right} on {', '.join(denied)}")
        elif None in answers.values():
            yield Finding(
                subject,
                "warning",
                f"the right {right} could not be checked, because the cluster is new or this client cannot ask",
            )
        else:
            yield Finding(subject, "ok", f"the broker allows this user {', '.join(answers)}")


def _asked(question: Callable[[str], bool | None], name: str) -> bool | None:
    """A cluster that has never had a group or a transaction has no coordinator to answer yet."""
    try:
        return question(name)
    except Interrupted:
        return None


def _of_missing_topic(admin: Admin, topic: Topic, *, create: bool) -> Finding:
    if not create:
        return Finding(topic.name, "error", "it does not exist, and --no-create-topics is set")
    try:
        create_topic(admin, topic, dry_run=True)
    except UserError as error:
        return Finding(topic.name, "error", f"it does not exist, and cannot be created: {error}")
    return Finding(topic.name, "ok", "it does not exist yet, and will be created")


def _of_topic(admin: Admin, name: str, job: str, found: Description, horizon: float) -> Iterator[Finding]:
    needed = _NEEDED_RIGHTS.get(job, {"READ", "WRITE"})
    if found.rights is not None and (lacking := sorted(needed - found.rights)):
        yield Finding(name, "error", f"this user lacks the right {' and '.join(lacking).title()} on it")
        return
    try:
        settings = admin.settings(name)
    except AccessDenied:
        yield Finding(name, "warning", "its settings cannot be checked without the right DescribeConfigs")
        return
    may_alter = found.rights is None or "ALTER_CONFIGS" in found.rights
    faults = list(_of_settings(name, job, settings, horizon, may_alter=may_alter))
    limit = record_limit(settings)
    small = f", and records will be kept to {limit:,} bytes" if limit < MAX_RECORD_BYTES else ""
    plural = "s" if found.partitions > 1 else ""
    yield from faults or [Finding(name, "ok", f"it has {found.partitions} partition{plural}{small}")]


def _of_settings(
    name: str, job: str, settings: Mapping[str, str], horizon: float, *, may_alter: bool
) -> Iterator[Finding]:
    policy = settings.get("cleanup.policy", "delete")
    if job in _UNKEYED and "compact" in policy:
        yield Finding(
            name, "error", "it is compacted, so it refuses records with no key; set cleanup.policy=delete"
        )
    if job == "predictions" and "compact" in policy:
        yield Finding(name, "warning", "it is compacted, so scoring stops at the first event that has no key")
    if job == "control" and policy != "compact":
        text = "a new scorer may start without the tracked thresholds; set cleanup.policy=compact"
        yield Finding(name, "warning", text)
    # The monitor lengthens the retention of its own topics, if it may.
    own = job in ("observations", "examples")
    wanted = retention(horizon) if own and not may_alter else horizon if job == "labels" else 0
    if "delete" in policy and 0 <= (kept := int(settings.get("retention.ms", -1)) / 1000) < wanted:
        text = (
            f"it keeps records for {span(kept)}, which is too short for a monitor to rebuild its state; "
            f"set retention.ms={wanted * 1000:.0f}"
        )
        yield Finding(name, "warning", text)
