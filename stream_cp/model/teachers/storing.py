"""Teachers to bytes and back, without pickle. Only the stored kind's libraries are imported."""

from contextlib import suppress

from stream_cp.errors import UserError
from stream_cp.model.libraries import opening
from stream_cp.model.network import Network
from stream_cp.model.packed import unpack
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.target import VALUE
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.online import Online
from stream_cp.model.teachers.reading import Reading
from stream_cp.model.teachers.regressors import OnlineRegressor, RegressionTrees
from stream_cp.model.teachers.trees import Trees
from stream_cp.model.teachers.trust import call_factory, is_factory, is_river, load_estimator
from stream_cp.settings.recipe import Recipe


def dump_teacher(teacher: Teacher) -> bytes | None:
    """None for a user's teacher that cannot be stored."""
    try:
        return teacher.dump()
    except UserError:
        return None


def load_teacher(data: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]) -> Teacher:
    """`classes` are those that it had when it was stored. Raises `ValueError` if it cannot be opened."""
    kind, body = unpack(data, tuple[str, bytes])
    classes = VALUE if schema.regression else classes
    if kind == "regression-trees":
        return RegressionTrees.load(body)
    if kind == "linear":
        return Linear(classes, Network.load(body))
    if kind == "tree-arrays":
        return Trees.load(body, classes)
    if kind == "trees":
        return Trees.load_format_1(body, classes)
    if kind == "reading":
        return Reading.load(body, schema, lambda inner, read: load_teacher(inner, recipe, read, classes))
    if kind not in ("online", "own", "factory", "classifier"):
        raise ValueError(f'its teacher is of an unknown kind, "{kind}"; upgrade stream-cp')
    with opening("the teacher"):
        return _load_with_its_library(kind, body, recipe, schema, classes)


def try_teacher(teacher: Teacher, rows: Rows, *, refitted: bool) -> None:
    """Raises `UserError` if a loaded teacher cannot predict, or cannot be copied although it will be `refitted`.

    An estimator of another version often loads, and fails only when it looks for an attribute that it was not given.
    """
    if isinstance(teacher, Reading):
        rows, teacher = teacher.reader.rows(rows), teacher.inner
    if isinstance(teacher, Linear | Trees | RegressionTrees):
        return
    with opening("the teacher"):
        # A sound pipeline may refuse a row, which says nothing about how it was stored.
        for row in range(len(rows)):
            with suppress(UserError):
                teacher.predict(rows[row : row + 1])
        if refitted and not isinstance(teacher, Online):
            from sklearn.base import clone

            from stream_cp.model.teachers.own import Own

            assert isinstance(teacher, Own)
            clone(teacher.estimator, safe=False)


def _load_with_its_library(
    kind: str, body: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]
) -> Teacher:
    online = OnlineRegressor if schema.regression else Online
    if kind == "online":
        blank = call_factory(recipe.teacher) if is_factory(recipe.teacher) else None
        return online.load(body, classes, recipe.seed, blank)
    if kind == "classifier":
        from stream_cp.model.teachers.own import Own

        return Own.load(body, recipe.teacher, schema, classes)
    typed, estimator = unpack(body, tuple[tuple[str, ...], bytes])
    classifier = load_estimator(estimator) if kind == "own" else call_factory(recipe.teacher)
    if is_river(classifier):
        return online(classes, schema, classifier)
    from stream_cp.model.teachers.own import Own

    return Own.load_format_1(classifier, typed, schema, classes, from_factory=kind == "factory")
