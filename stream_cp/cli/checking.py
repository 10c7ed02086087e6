"""What `check` does."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from stream_cp.adapt.predictor import Predictor
from stream_cp.checks import sample
from stream_cp.checks.cluster import check_rights, check_topics
from stream_cp.checks.finding import Finding
from stream_cp.cli.files import print_json
from stream_cp.cli.wire import monitor_codec, scorer_codec
from stream_cp.engines.choice import chosen_engine
from stream_cp.errors import UserError
from stream_cp.ops.webhook import webhook_url
from stream_cp.reports.terminal import say
from stream_cp.settings.commands import AsJson, MonitorState, Process, StoreAt
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelFormat, Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.registry import Registry, Writing
from stream_cp.settings.scoring import Delivery, EngineChoice, EventFormat
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.base import AccessDenied, Admin, Interrupted, MissingTopics, Topic, Transport
from stream_cp.transports.connect import connect

_STYLES = {"ok": "green", "warning": "yellow", "error": "bold red"}


def check_pipeline(given: Given) -> bool:
    """Prints the report, and returns whether `run` would work."""
    findings = list(_Checks(given).run())
    works = not any(finding.level == "error" for finding in findings)
    if given[AsJson].json:
        print_json({"ok": works, "findings": findings})
        return works
    for finding in findings:
        say(f"{finding.level:<7}  {finding.subject}: {finding.text}.", _STYLES[finding.level])
    say()
    say(
        "`stream-cp run` would work with these settings." if works else "`stream-cp run` would not work yet.",
        "bold",
    )
    return works


class _Checks:
    """A check that fails is reported, and those that do not need its result still run."""

    def __init__(self, given: Given) -> None:
        self._given, self._pipeline, self._monitoring = given, given[Pipeline], given[Monitoring]
        self._predictor: Predictor | None = None

    def run(self) -> Iterator[Finding]:
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "store": self._store,
            "state": self._state,
            "webhook": self._webhook,
            "registry": self._registry,
            "engine": self._engine,
            "connection": self._cluster,
        }
        for subject, check in checks.items():
            yield from _reported(subject, check())

    def _store(self) -> Iterator[Finding]:
        store = Store(self._given[StoreAt].store)
        live = LiveModel(store, self._given.only(Policy))
        self._predictor, model = live.predictor, live.predictor.model
        if live.refusal:
            yield Finding("store", "warning", f"the live model would be passed over: {live.refusal.cause}")
        predicts = "a numeric target" if model.schema.regression else f"{len(model.classes):,} classes"
        shape = f"{predicts} and {len(model.schema.features):,} features"
        yield Finding("store", "ok", f"model {live.predictor.version} has {shape}")
        if "://" not in store.url and not os.access(store.url, os.W_OK):
            yield Finding("store", "warning", "it cannot be written to, so every repair would fail")

    def _state(self) -> Iterator[Finding]:
        folder = Path(self._given[MonitorState].state)
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"{nearest} is not a folder that can be written to; choose another --state")
        free, budget = shutil.disk_usage(nearest).free, self._monitoring.disk_budget
        text = f"{folder} has {free / 1e9:,.1f} GB free, and --disk-budget is {budget / 1e9:,.1f} GB"
        yield Finding("state", "ok" if free >= budget else "warning", text)

    def _webhook(self) -> Iterator[Finding]:
        if webhook_url(self._given[Process].webhook_url_file):
            yield Finding("webhook", "ok", "its URL is well formed; nothing was posted to it")

    def _engine(self) -> Iterator[Finding]:
        yield Finding("engine", "ok", f"the {chosen_engine(self._given[EngineChoice]).name} engine would run")

    def _registry(self) -> Iterator[Finding]:
        given = self._given
        # Looking a schema up changes nothing, and registering one does.
        if not given[Writing].register_schemas or not given[Registry].registry_url:
            scorer_codec(given, self._predictor.model.schema.task if self._predictor else "classification")
        if given[Registry].registry_url:
            monitor_codec(given)
            yield Finding("registry", "ok", "it answers")

    def _cluster(self) -> Iterator[Finding]:
        given, pipeline, connection = self._given, self._pipeline, self._given[Connection]
        transport = connect(connection)
        # This waits for a broker, and names the cause if none answers. What it says of the topic is found again below.
        with suppress(MissingTopics, AccessDenied):
            transport.ensure_topics([Topic(pipeline.topics.events)], create=False)
        yield Finding(
            "connection", "ok", f"{connection.bootstrap_servers} answers, through {connection.client}"
        )
        with closing(transport.admin()) as admin:
            yield from check_topics(admin, pipeline, self._monitoring.wait)
            exactly_once = given[Delivery].delivery == "exactly-once"
            yield from _reported("rights", check_rights(admin, pipeline.name, exactly_once=exactly_once))
            yield from _reported("sample", self._sample(transport, admin))

    def _sample(self, transport: Transport, admin: Admin) -> Iterator[Finding]:
        if self._predictor is None:
            yield Finding("sample", "warning", "events and labels cannot be checked without a model")
            return
        # Labels are read first, so that the events sample is sure to reach as far.
        labels = sample.latest(transport, admin, self._pipeline.topics.labels, sample.LABELS)
        events = sample.latest(transport, admin, self._pipeline.topics.events, sample.EVENTS)
        format, codec = self._given[EventFormat], monitor_codec(self._given)
        yield from sample.check_samples(
            events, labels, self._predictor, format, self._given[LabelFormat], self._monitoring, codec
        )


def _reported(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except (UserError, OSError, Interrupted) as error:
        yield Finding(subject, "error", str(error))
