"""A user's classifier as a teacher: fitted here if it is new, and matched to the data's classes if it is not."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.schema import Labelled, Schema, class_indices
from stream_cp.model.spelling import as_classes
from stream_cp.model.target import VALUE, as_numbers
from stream_cp.model.teachers.base import sorted_classes
from stream_cp.model.teachers.inputs import Inputs
from stream_cp.model.teachers.onnx import OnnxClassifier
from stream_cp.model.teachers.own import Own, as_taken, outputs, text_type
from stream_cp.model.teachers.raw import blamed, class_names, raw_labels
from stream_cp.model.teachers.trust import is_booster

_PROBE_ROWS = 200


def is_fitted(estimator: Any) -> bool:
    if not hasattr(estimator, "fit"):
        return True
    if not hasattr(estimator, "__sklearn_tags__"):
        return hasattr(estimator, "classes_") or hasattr(estimator, "n_features_in_")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def fit_own(estimator: Any, data: Labelled, classes: tuple[str, ...], seed: int) -> Own:
    """Fits a copy. A pipeline may parse times itself, so it gets them as numbers only if it fails on their text."""
    if hasattr(_inner(estimator), "steps") and any(each.kind == "time" for each in data.schema.features):
        with suppress(UserError):
            return _fit(estimator, data, classes, seed, times_as_text=True)
    return _fit(estimator, data, classes, seed, times_as_text=False)


def adopt_by_schema(estimator: Any, data: Labelled, classes: Sequence[str], *, from_factory: bool) -> Own:
    """For rows that come with no table, so that nothing shows in which form the classifier takes its columns."""
    inputs = _inputs(estimator, data).named(list(getattr(estimator, "feature_names_in_", ())))
    found = outputs(estimator, inputs.frame(data.schema, data.rows[:_PROBE_ROWS]), as_array=False)
    return adopt(estimator, data.schema, inputs, found, classes, from_factory=from_factory)


def adopt(
    estimator: Any,
    schema: Schema,
    inputs: Inputs,
    found: Floats,
    classes: Sequence[str],
    names: Sequence[str] = (),
    *,
    from_factory: bool = False,
    by_position: bool = False,
) -> Own:
    """`found` are its outputs for some rows, `classes` are the data's, and `names` those the user gave the outputs."""
    if schema.regression:
        if found.shape[1] != 1:
            raise UserError(
                f"the teacher gives {found.shape[1]} outputs for each row, and regression takes one"
            )
        return Own(VALUE, schema, estimator, inputs, np.zeros(1, np.intp), False, from_factory, by_position)
    names = output_names(estimator, found, classes, names)
    every = sorted_classes(classes, names)
    columns = class_indices(np.array(names, object), every)
    return Own(
        every, schema, estimator, inputs, columns, gives_scores(estimator, found), from_factory, by_position
    )


def gives_scores(estimator: Any, found: Floats) -> bool:
    if not isinstance(estimator, OnnxClassifier) and not is_booster(estimator):
        return not hasattr(estimator, "predict_proba")
    sums_to_one = found.shape[1] == 1 or np.allclose(found.sum(axis=1), 1, atol=1e-3)
    return not (sums_to_one and (np.abs(found - 0.5) <= 0.5 + 1e-3).all())


def output_names(estimator: Any, found: Floats, classes: Sequence[str], given: Sequence[str]) -> list[str]:
    """The class of each output. A classifier that does not name them has learnt the labels 0, 1, 2 and so on."""
    count = max(found.shape[1], 2)
    own = list(getattr(estimator, "classes_", range(count)))
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    by_pairs = getattr(last, "decision_function_shape", None) == "ovo" and not hasattr(last, "predict_proba")
    if len(own) != count or (by_pairs and count > 2):
        raise UserError(
            f"the teacher has {len(own)} classes, and does not give one score for each of them; "
            'a support vector machine needs decision_function_shape="ovr"'
        )
    if given:
        return _given_names(given, own, classes)
    advice = f"name its outputs in order, as in --classes {shlex.quote(','.join(classes[:20]))}"
    try:
        names = class_names(own, classes)
    except UserError as error:
        raise UserError(f"{error}, or {advice}") from None
    # XGBoost and others take only codes, so labels from 1 to K are often lowered by one for them.
    if own == list(range(len(classes))) and set(names) != set(classes):
        raise UserError(
            f"the teacher's classes are the codes 0 to {count - 1}, and the data's are "
            f"{', '.join(classes[:8])}; {advice}"
        )
    return names


def _given_names(given: Sequence[str], own: list[Any], classes: Sequence[str]) -> list[str]:
    names: list[str] = as_classes(np.array(given, object), classes).tolist()
    if len(set(names)) != len(names) or len(names) != len(own):
        raise UserError(
            f"the teacher has {len(own)} outputs, and --classes names {len(set(names))} different ones"
        )
    if not set(names) & set(classes):
        raise UserError(f"--classes names none of the data's classes ({', '.join(classes[:5])})")
    if all(isinstance(label, str) for label in own) and set(own) == set(names) and own != names:
        raise UserError(
            f"the teacher names its outputs itself, in the order {', '.join(own[:8])}; leave out --classes"
        )
    return names


def _fit(estimator: Any, data: Labelled, classes: tuple[str, ...], seed: int, *, times_as_text: bool) -> Own:
    copy = clone(estimator, safe=False)
    settings = copy.get_params() if hasattr(copy, "get_params") else {}
    changes: dict[str, Any] = {
        k: seed for k, v in settings.items() if k.endswith("random_state") and v is None
    }
    inputs = _inputs(copy, data, times_as_text=times_as_text)
    if any(each.dtype == "category" for each in inputs.columns):
        changes |= {key: True for key in settings if key.endswith("enable_categorical")}
    if changes:
        copy.set_params(**changes)
    frame = inputs.frame(data.schema, data.rows)
    if data.schema.regression:
        with blamed(copy):
            copy.fit(as_taken(copy, frame, as_array=False), as_numbers(data.labels))
        return adopt(copy, data.schema, inputs, outputs(copy, frame[:_PROBE_ROWS], as_array=False), VALUE)
    labels = raw_labels(classes)
    # XGBoost takes only the codes from 0 on, with none left out.
    if any(type(part).__module__.startswith("xgboost") for part in (copy, *settings.values())):
        labels = {
            name: code for code, name in enumerate(sorted(set(data.labels.tolist()), key=labels.__getitem__))
        }
    with blamed(copy):
        copy.fit(as_taken(copy, frame, as_array=False), np.array([labels[name] for name in data.labels]))
    if not hasattr(copy, "classes_"):
        raise UserError(f"the teacher, a {type(copy).__name__}, has no classes_; give it that list")
    by_label = {label: name for name, label in labels.items()}
    names = [by_label.get(label, str(label)) for label in copy.classes_]
    return adopt(
        copy, data.schema, inputs, outputs(copy, frame[:_PROBE_ROWS], as_array=False), classes, names
    )


def _inputs(estimator: Any, data: Labelled, *, times_as_text: bool = False) -> Inputs:
    first = _inner(estimator)
    first = first.steps[0][1] if hasattr(first, "steps") else first
    inputs = Inputs.of_schema(data.schema, text_type(first), times_as_text=times_as_text)
    return inputs.with_levels_of(data.schema, data.rows)


def _inner(estimator: Any) -> Any:
    """What a search, a calibrator or another wrapper passes its columns on to."""
    while getattr(estimator, "estimator", None) is not None:
        estimator = estimator.estimator
    return estimator
