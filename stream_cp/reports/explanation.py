"""What was answered for one event, by which model and thresholds, and how it turned out."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_cp.adapt.predictor import Answers
from stream_cp.errors import UserError
from stream_cp.maths.conformal import P_UNITS
from stream_cp.messages.predictions import PredictionWriter
from stream_cp.model.decider import Decider
from stream_cp.model.model import Scored
from stream_cp.model.observations import Observations
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.spelling import as_classes, renamed
from stream_cp.model.target import SIDES, as_numbers
from stream_cp.ops.event_search import Found
from stream_cp.reports.store_text import timestamp
from stream_cp.reports.terminal import amount, say, table
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.scoring import Output
from stream_cp.store.store import Store
from stream_cp.tables.features import feature_records

_SHOWN_CLASSES = 10


class Answer(Struct, frozen=True, kw_only=True):
    time: float
    role: str
    """`live`, `canary` or `shadow`."""
    given: bool
    """False for the answer of the model on the other side of a trial, which only the monitor saw."""
    model: str
    revision: int
    prediction: dict[str, Any]
    thresholds: dict[str, float] | None = None
    """The largest score that put each class in the set. None if that was not recorded."""
    scores: dict[str, float] | None = None
    segments: list[str] | None = None
    features: dict[str, Any] | None = None
    label: str | None = None
    covered: bool | None = None
    decided_rightly: bool | None = None
    """None without a label, and for a decision that names no class."""


class Label(Struct, frozen=True):
    time: float
    label: str


class Explanation(Struct, frozen=True):
    id: str
    answers: list[Answer]
    labels: list[Label]


class _Scorer(NamedTuple):
    version: str
    decider: Decider


def explain(id: str, found: Found, settings: Monitoring, store: Store | None) -> Explanation:
    answers = [answer for each in found.observations for answer in _of_observation(each, store)]
    answers += [
        Answer(
            time=time,
            role="live",
            given=True,
            model=str(m.get("model")),
            revision=m.get("revision", 0),
            prediction=m,
        )
        for time, m in found.predictions
    ]
    names = renamed(np.array([name for _, name in found.labels], dtype=object), settings.label_map)
    labels = [Label(time, name) for (time, _), name in zip(found.labels, names.tolist(), strict=True)]
    times = sorted({answer.time for answer in answers})
    judged = []
    for answer in sorted(answers, key=lambda answer: (answer.time, not answer.given)):
        own = labels
        if settings.join == "latest":
            until = next((time for time in times if time > answer.time), np.inf)
            own = [label for label in labels if answer.time <= label.time < until]
        judged.append(_judged(answer, own[-1].label) if own else answer)
    return Explanation(id, judged, labels)


def print_explanation(explanation: Explanation) -> None:
    for answer in explanation.answers:
        prediction = answer.prediction
        did = "answered" if answer.given else "scored, but did not answer,"
        say(
            f'At {timestamp(answer.time)}, the {answer.role} model {answer.model} {did} "{explanation.id}".',
            "bold",
        )
        thresholds = (
            f"tracked thresholds, revision {answer.revision}" if answer.revision else "its calibration alone"
        )
        say(f"It used {thresholds}, at δ = {prediction.get('delta')}.")
        decision = "to abstain" if prediction.get("decision") is None else f'"{prediction["decision"]}"'
        if interval := prediction.get("interval"):
            low, high = (amount(math.inf if bound is None else bound) for bound in interval)
            say(f"The prediction was {amount(prediction['prediction'])}, and the interval {low} to {high}.")
            if (threshold := prediction.get("threshold")) is not None:
                say(f"On whether the value is above {amount(threshold)}, the decision was {decision}.")
        else:
            say(
                f"The set was {', '.join(map(str, prediction.get('set', ())))}, and the decision was {decision}."
            )
        if answer.scores:
            _print_classes(answer, answer.scores)
        if answer.segments:
            say(
                f"Its segments were {', '.join(answer.segments)}. "
                "Their offsets move the p-values, so the set may not follow those thresholds."
            )
        if answer.features:
            say(f"The features were {msgspec.json.encode(answer.features).decode()}.")
        if answer.label is not None:
            rightly = {True: " The decision was right.", False: " The decision was wrong.", None: ""}
            held = f"{'interval' if interval else 'set'} {'held' if answer.covered else 'missed'}"
            say(f'The label is "{answer.label}", which the {held}.{rightly[answer.decided_rightly]}')
        say()
    if not explanation.answers:
        say(f'No answer for "{explanation.id}" is kept. The event may have been refused, or not sent.')
    for label in explanation.labels:
        say(f'The label "{label.label}" came at {timestamp(label.time)}.')
    if not explanation.labels:
        say("No label has come.")


def _print_classes(answer: Answer, scores: dict[str, float]) -> None:
    prediction, thresholds = answer.prediction, answer.thresholds or {}
    shown = dict.fromkeys([*sorted(scores, key=scores.__getitem__)[:_SHOWN_CLASSES], answer.label])
    rows = (
        [
            name,
            f"{scores[name]:.3f}",
            f"{thresholds[name]:.3f}" if thresholds else "-",
            f"{prediction['p_values'][name]:.4f}",
            f"{prediction['possibility'][name]:.4f}",
        ]
        for name in shown
        if name in scores
    )
    table(["Class", "Score", "Threshold", "p-value", "Possibility"], rows)


def _of_observation(event: Observations, store: Store | None) -> Iterator[Answer]:
    candidate = event.candidate
    by_canary = bool(candidate and candidate.answered[0])
    yield _answer(event, "live", not by_canary, _features(event, store))
    if candidate and candidate.scored[0]:
        yield _answer(event.of_candidate(), candidate.trial.mode, by_canary, None)


def _answer(event: Observations, role: str, given: bool, features: dict[str, Any] | None) -> Answer:
    """The message is made again from the p-values that it was first made from."""
    source, top = event.source, event.top.astype(np.intp)
    decider, rows = Decider(source.policy, source.classes), Rows(event.numbers, event.categories)
    verdicts = decider(top, event.p / P_UNITS)._replace(decision=event.decision)
    scored = Scored(top, event.scores, event.calibrated / P_UNITS)
    write = PredictionWriter(
        _Scorer(source.model, decider), Output(p_values=True, audit_share=source.audit_share)
    )
    [prediction] = write(
        Answers(event.ids.tolist(), rows, scored, verdicts, source.revision, (), event.intervals)
    )
    classes = () if event.intervals else source.classes
    thresholds = (
        np.broadcast_to(source.thresholds, len(classes)).tolist() if source.thresholds and classes else None
    )
    return Answer(
        time=float(event.times[0]),
        role=role,
        given=given,
        model=source.model,
        revision=source.revision,
        prediction=msgspec.to_builtins(prediction),
        thresholds=thresholds and dict(zip(source.classes, thresholds, strict=True)),
        scores=dict(zip(classes, event.scores[0].tolist(), strict=True)) if classes else None,
        segments=None if event.segments is None else event.segments[0].tolist(),
        features=features,
    )


def _features(event: Observations, store: Store | None) -> dict[str, Any] | None:
    """Their names are in the model's manifest. A pruned refresh has those of the model that it descends from."""
    version = event.source.model
    while store:
        with suppress(UserError):
            return feature_records(store.manifest(version).schema, Rows(event.numbers, event.categories))[0]
        if (pruned := store.pruned_manifest(version)) is None:
            break
        if "schema" in pruned:
            schema = msgspec.convert(pruned["schema"], Schema)
            return feature_records(schema, Rows(event.numbers, event.categories))[0]
        version = pruned["parent"]
    return None


def _judged(answer: Answer, label: str) -> Answer:
    prediction = answer.prediction
    if interval := prediction.get("interval"):
        return _judged_number(answer, label, *interval)
    classes = list(prediction.get("possibility", ()))
    [label], decision = as_classes(np.array([label], dtype=object), classes), prediction.get("decision")
    rightly = decision == label if decision in classes else None
    return msgspec.structs.replace(
        answer, label=label, covered=label in prediction.get("set", ()), decided_rightly=rightly
    )


def _judged_number(answer: Answer, label: str, low: float | None, high: float | None) -> Answer:
    """A label that is not a finite number was a dead letter, and judges nothing."""
    if math.isnan(value := float(as_numbers(np.array([label], dtype=object))[0])):
        return answer
    covered, decision = (
        (low is None or low <= value) and (high is None or value <= high),
        answer.prediction.get("decision"),
    )
    rightly = decision == SIDES[value > answer.prediction["threshold"]] if decision in SIDES else None
    return msgspec.structs.replace(answer, label=label, covered=covered, decided_rightly=rightly)
