"""From a recipe's name for a teacher, or a user's classifier, to a fitted teacher."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cp.errors import UserError, suggestion
from stream_cp.model.schema import Labelled
from stream_cp.model.teachers.base import Teacher, losses, sorted_classes
from stream_cp.model.teachers.online import KEPT_ROWS, Online
from stream_cp.model.teachers.own import Own
from stream_cp.model.teachers.reading import Reading, sentence_encoder
from stream_cp.model.teachers.trust import call_factory, check_estimator, is_factory
from stream_cp.settings.recipe import Recipe
from stream_cp.training.built_in_teachers import fit_boosting, fit_forest, fit_linear
from stream_cp.training.own_teacher import adopt_by_schema, fit_own, is_fitted
from stream_cp.training.text_teachers import fit_linear_with_text, fit_stacked

BUILT_IN = ("auto", "linear", "forest", "boosting", "online")
_TRIAL_ROWS, _TRIAL_CELLS = 20_000, 1_500_000
_BOOSTING_CLASSES, _BOOSTING_CELLS = 12, 2_000
"""Boosting grows a tree for each class in each round, so `auto` skips it past these classes, or classes × features."""


def find_classifier(name: str) -> Any | None:
    """What a factory returns, or None for a built-in teacher."""
    if is_factory(name):
        return call_factory(name)
    if name not in BUILT_IN:
        raise UserError(
            f'--teacher is a file, pkg.mod:factory or a built-in, not "{name}"; {suggestion(name, BUILT_IN)}'
        )
    return None


def adopt_fitted(classifier: Any, data: Labelled, classes: Sequence[str], recipe: Recipe) -> Teacher | None:
    """A user's classifier as a teacher, or None if it has yet to be fitted."""
    if isinstance(classifier, Own):
        return classifier
    check_estimator(classifier, "classification")
    from_factory = is_factory(recipe.teacher)
    if hasattr(classifier, "predict_proba_one"):
        online = Online(tuple(classes), data.schema, classifier, storable=from_factory)
        return online if online.has_learnt(data.rows[:20]) else None
    if not is_fitted(classifier):
        return None
    return adopt_by_schema(classifier, data, classes, from_factory=from_factory)


def fit_teacher(
    data: Labelled,
    recipe: Recipe,
    *,
    classes: Sequence[str] = (),
    validation: Labelled | None = None,
    classifier: Any | None = None,
) -> Teacher:
    """Fits the recipe's teacher, or a copy of `classifier`, over these classes and any more that the rows hold.

    The validation rows set a penalty or a stopping point. Without them, every eighth row does that for the linear
    and boosting teachers.
    """
    every = sorted_classes(classes, data.labels.tolist())
    _check_classes(data, recipe)
    if classifier is None:
        classifier = find_classifier(recipe.teacher)
    if classifier is not None and hasattr(classifier, "predict_proba_one"):
        blank = Online(every, data.schema, classifier.clone(), storable=is_factory(recipe.teacher))
        return blank.learn(data[-KEPT_ROWS:])
    if classifier is not None:
        return fit_own(classifier, data, every, recipe.seed)
    if recipe.teacher in ("online", "forest"):
        return _fit(recipe.teacher, data, data[:0], every, recipe.seed)
    if validation is None:
        data, validation = _every_eighth(data)
    if recipe.teacher == "auto":
        return choose_teacher(data, validation, every, recipe)[1]
    return _fit(recipe.teacher, data, validation, every, recipe.seed)


def refit_teacher(
    previous: Teacher | None, data: Labelled, recipe: Recipe, classes: Sequence[str]
) -> Teacher:
    """Fits the same kind again. A teacher that was handed over as an object has no name, so it is copied."""
    if previous is None and recipe.teacher == "own":
        raise UserError(
            "the teacher was given as an object that cannot be stored, so it cannot be fitted again; "
            "name a factory for it, as pkg.mod:factory"
        )
    if isinstance(previous, Reading) and sentence_encoder(previous):
        reader = previous.reader
        return Reading(reader, refit_teacher(previous.inner, reader.labelled(data), recipe, classes))
    classifier = previous.estimator if isinstance(previous, Own) else None
    return fit_teacher(data, recipe, classes=classes, classifier=classifier)


def choose_teacher(
    data: Labelled, validation: Labelled, classes: tuple[str, ...], recipe: Recipe
) -> tuple[str, Teacher]:
    """The linear teacher, unless trees beat it on the validation rows by more than a standard error."""
    _check_classes(data, recipe)
    seed = recipe.seed
    if data.schema.only_text:
        return "linear", _fit("linear", data, validation, classes, seed)
    width = data.schema.number_width + len(data.schema.category_names)
    trial = _thinned(data, min(_TRIAL_ROWS, _TRIAL_CELLS // width))
    names = ["linear", "forest"]
    if len(classes) <= _BOOSTING_CLASSES and len(classes) * width <= _BOOSTING_CELLS:
        names.append("boosting")
    teachers = {name: _fit(name, trial, validation, classes, seed) for name in names}
    loss = {name: losses(teacher, validation) for name, teacher in teachers.items()}
    best = min(names, key=lambda name: loss[name].mean())
    gain = loss["linear"] - loss[best]
    if len(gain) < 20 or gain.mean() <= gain.std() / len(gain) ** 0.5 + 1e-3 * loss["linear"].mean():
        best = "linear"
    return best, teachers[best] if len(trial) == len(data) else _fit(best, data, validation, classes, seed)


def _fit(name: str, data: Labelled, validation: Labelled, classes: tuple[str, ...], seed: int) -> Teacher:
    if data.schema.text_columns:
        if name == "linear":
            return fit_linear_with_text(data, validation, classes, seed)
        return fit_stacked(
            data,
            classes,
            seed,
            lambda read, reader: _fit(name, read, reader.labelled(validation), classes, seed),
        )
    if name == "linear":
        return fit_linear(data, validation, classes)
    if name == "online":
        return Online.fit(data, classes, seed)
    return (
        fit_forest(data, classes, seed) if name == "forest" else fit_boosting(data, validation, classes, seed)
    )


def _check_classes(data: Labelled, recipe: Recipe) -> None:
    if len(set(data.labels.tolist())) < 2:
        raise UserError(
            f"the {len(data)} rows left to fit the teacher on hold a single class; give more rows of the others"
            + (", or leave out --ordered if the file is sorted by class" if recipe.ordered else "")
        )


def _thinned(data: Labelled, rows: int) -> Labelled:
    """About this many rows, evenly spaced, and the first of each class."""
    if len(data) <= rows:
        return data
    return data[np.union1d(np.linspace(0, len(data) - 1, rows).astype(np.intp), _first_of_each_class(data))]


def _every_eighth(data: Labelled) -> tuple[Labelled, Labelled]:
    aside = np.arange(len(data)) % 8 == 7
    aside[_first_of_each_class(data)] = False
    return data[~aside], data[aside] if aside.any() else data


def _first_of_each_class(data: Labelled) -> list[int]:
    return list({label: row for row, label in reversed(list(enumerate(data.labels.tolist())))}.values())
