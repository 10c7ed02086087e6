"""Teachers to bytes and back, without pickle. Only the stored kind's libraries are imported."""

from dataclasses import replace

from stream_cp.errors import UserError
from stream_cp.model.network import Network
from stream_cp.model.packed import unpack
from stream_cp.model.schema import Schema
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.online import Online
from stream_cp.model.teachers.trust import call_factory, is_factory, load_estimator
from stream_cp.settings.recipe import Recipe


def dump_teacher(teacher: Teacher) -> bytes | None:
    """None for a user's teacher that cannot be stored."""
    try:
        return teacher.dump()
    except UserError:
        return None


def load_teacher(data: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]) -> Teacher:
    """`classes` are those that it had when it was stored."""
    kind, body = unpack(data, tuple[str, bytes])
    if kind == "linear":
        return Linear(classes, Network.load(body))
    if kind == "trees":
        from stream_cp.model.teachers.trees import Trees

        return Trees.load(body, classes)
    if kind == "online":
        blank = call_factory(recipe.teacher) if is_factory(recipe.teacher) else None
        return Online.load(body, classes, recipe.seed, blank)
    if kind not in ("own", "factory"):
        raise ValueError(f'its teacher is of an unknown kind, "{kind}"')
    typed, estimator = unpack(body, tuple[tuple[str, ...], bytes])
    classifier = load_estimator(estimator) if kind == "own" else call_factory(recipe.teacher)
    if hasattr(classifier, "predict_proba_one"):
        return Online(classes, schema, classifier)
    from stream_cp.model.teachers.own import Own

    return replace(Own.of(classifier, schema, classes, from_factory=kind == "factory"), typed=typed)
