"""Two versions on one labelled file, as `models compare` shows them."""

import logging
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from stream_cp.adapt.comparison import Difference, Evidence, Side
from stream_cp.adapt.gate import Gate
from stream_cp.adapt.parameters import ComparisonParameters, GateParameters
from stream_cp.adapt.predictor import Predictor
from stream_cp.adapt.regression import task_of
from stream_cp.model.bundle import Bundle
from stream_cp.model.schema import Labelled
from stream_cp.reports.terminal import say, table
from stream_cp.settings.recipe import TaskName
from stream_cp.store import fingerprint

log = logging.getLogger(__name__)

_CHUNK = 16_384
_RESAMPLES, _ERRORS = 60, 2.0
"""With a standard error from so many bootstrap samples, an interval of so many errors is one of 95%."""

Judged = tuple[Predictor, Labelled, list[str]]
"""A model, the file's labelled rows as its features, and their ids."""


class FileComparison(Struct, frozen=True, kw_only=True):
    """Each difference is the second model's figure less the first's."""

    first: str
    second: str
    better: str | None
    verdict: str
    rows: int
    delta: float
    task: TaskName
    """For regression, each set size is the mean width of the intervals."""
    matched_set_size: Difference
    coverage: Difference
    set_size: Difference
    review_rate: Difference
    cost: Difference | None
    worst_classes: dict[str, Difference]


def compare(first: Judged, second: Judged) -> FileComparison:
    predictors, evidence = (first[0], second[0]), Evidence()
    policy, names = first[0].decider.policy, (first[0].version, second[0].version)
    mondrian = all(each.model.calibration.mondrian for each in predictors)
    gate = Gate(policy, mondrian, np.random.default_rng(0), replace(GateParameters(), resamples=_RESAMPLES))
    evidence.add(_side(*first), _side(*second), gate)
    found = evidence.comparison(names, _ERRORS, ComparisonParameters())
    figures = asdict(found)
    figures["better"] = None if found.better is None else names[found.better]
    return FileComparison(
        **figures, first=names[0], second=names[1], delta=policy.delta, task=first[0].model.schema.task
    )


def warn_if_seen(bundles: Sequence[Bundle], path: str) -> None:
    """A model does better on its own training rows than it will on new ones."""
    digest = fingerprint.of_file(path, 0).sha256
    for manifest in (bundle.manifest for bundle in bundles):
        if digest in (data.sha256 for data in (manifest.data, manifest.calibration_data) if data):
            log.warning(
                "model %s was made from this very file, which favours it; use later rows", manifest.version
            )


def print_comparison(result: FileComparison, data: str) -> None:
    size = "Width" if result.task == "regression" else "Set size"
    measures = {
        f"{size} at matched coverage": result.matched_set_size,
        "Coverage": result.coverage,
        size: result.set_size,
        "Abstentions and reviews": result.review_rate,
        "Cost of a decision": result.cost,
        **{f'Coverage of "{name}" (n = {each.count:,})': each for name, each in result.worst_classes.items()},
    }
    say(f"On {result.rows:,} rows of {data}, at δ = {result.delta:g}:", "bold")
    rows = (
        [
            name,
            f"{each.first:.3f}",
            f"{each.second:.3f}",
            f"{each.difference:+.3f}",
            f"{each.low:+.3f} to {each.high:+.3f}",
        ]
        for name, each in measures.items()
        if each
    )
    table(["", result.first, result.second, "Difference", "95% interval"], rows)
    say()
    say(result.verdict, "bold")


def _side(predictor: Predictor, data: Labelled, ids: list[str]) -> Side:
    parts = []
    for chunk in (slice(start, start + _CHUNK) for start in range(0, len(data), _CHUNK)):
        answers = predictor(data.rows[chunk], ids[chunk])
        observations = answers.observations(predictor.source(answers), np.zeros(len(answers.ids)))
        parts.append(
            Side.of(observations, task_of(observations.source).judge(observations, data.labels[chunk]))
        )
    return Side.concatenate(parts)
