"""The online estimator's keyword arguments, checked as soon as they are given."""

from collections.abc import Mapping
from typing import Any

from stream_cp.api import arguments, inputs
from stream_cp.errors import UserError
from stream_cp.model.decider import check_task
from stream_cp.model.teachers.trust import check_estimator, is_factory, is_river
from stream_cp.settings.commands import Replaying
from stream_cp.settings.given import Given
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe, TaskName
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.tables import Columns, Segmenting
from stream_cp.settings.tracking import Tracking
from stream_cp.teachers.choice import is_path
from stream_cp.training.fit_teacher import find_classifier
from stream_cp.training.own_teacher import is_fitted

_GROUPS = (Policy, Recipe, Replaying, Columns, Segmenting, Output, Monitoring, Tracking, Repair)
_ONLY_IN_REPLAY = {
    "label": "labels are given to learn_one and learn_label",
    "id": "an id is given to answer_one",
    "label_delay": "a label is as late as the call to learn_label",
    "train_delay": "the estimator trains within the call",
    "event_time": "give time= with each event",
    "label_time": "give time= with each label",
    "approve": "nobody can promote a model that is held in memory",
}


def checked(settings: Mapping[str, Any], teacher: Any, task: TaskName, *, has_calibration: bool) -> Given:
    """Whatever can be refused now is, because the first training is a whole warm-up away."""
    for name in settings.keys() & _ONLY_IN_REPLAY:
        raise UserError(f'"{name}" is a setting of replay, and not of the estimator: {_ONLY_IN_REPLAY[name]}')
    if (other := settings.get("task") or task) != task:
        name = "OnlineConformalRegressor" if other == "regression" else "OnlineConformalClassifier"
        raise UserError(f"these settings, or this saved estimator, are for {other}; use {name}")
    if (own := inputs.own_teacher(teacher)) is not None:
        with arguments.errors_without_flags():
            check_estimator(own, task)
    if is_path(teacher):
        raise UserError(
            f"this estimator takes no file as its teacher; load {teacher} yourself, and pass the estimator"
        )
    if own is None and not is_factory(teacher):
        with arguments.errors_without_flags():
            find_classifier(teacher)
    # Whether a river classifier has learnt anything shows only once there are rows to ask it about.
    if own is not None and not is_river(own) and is_fitted(own) and not has_calibration:
        raise UserError(
            "this teacher is already fitted and may have seen the warm-up's rows; "
            "give labelled rows that it never saw, as calibration=(X, y)"
        )
    named = {"teacher": teacher} if own is None else {}
    given = arguments.given({**settings, **named, "task": task}, *_GROUPS, without=_ONLY_IN_REPLAY)
    with arguments.errors_without_flags():
        check_task(given[Policy], task)
        given[Monitoring].check_task(task)
    return given
