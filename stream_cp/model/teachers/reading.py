"""A teacher that takes no text itself, behind a reader that turns each text into numbers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.text.layer import TextLayer
from stream_cp.model.text.sentences import SentenceEncoder


@dataclass(frozen=True, eq=False)
class Reader:
    """A sentence encoder gives a vector for each text. A text layer gives a score for each class, from all of them."""

    schema: Schema
    model: SentenceEncoder | TextLayer

    @cached_property
    def others(self) -> list[int]:
        """The columns of `Rows.categories` that are not text."""
        return sorted(set(range(len(self.schema.category_names))) - set(self.schema.text_columns))

    @cached_property
    def read_schema(self) -> Schema:
        names = [each.name for each in self.schema.features if each.kind == "text"]
        if isinstance(self.model, TextLayer):
            vectors = [Feature(names[0], "vector", self.model.weights.shape[1])]
        else:
            vectors = [Feature(name, "vector", self.model.width) for name in names]
        return Schema(
            (*(each for each in self.schema.features if each.kind != "text"), *vectors), task=self.schema.task
        )

    def numbers(self, rows: Rows) -> Floats:
        if isinstance(model := self.model, TextLayer):
            return model.scores(rows)
        return np.hstack([model(rows.categories[:, at].tolist()) for at in self.schema.text_columns])

    def rows(self, rows: Rows, numbers: Floats | None = None) -> Rows:
        """With these `numbers` in place of the texts, or else its own."""
        read = self.numbers(rows) if numbers is None else numbers
        return Rows(np.hstack([rows.numbers, read]), rows.categories[:, self.others])

    def labelled(self, data: Labelled, numbers: Floats | None = None) -> Labelled:
        return replace(data, schema=self.read_schema, rows=self.rows(data.rows, numbers))


@dataclass(frozen=True, eq=False)
class Reading:
    reader: Reader
    inner: Teacher

    @property
    def classes(self) -> tuple[str, ...]:
        return self.inner.classes

    @property
    def slack(self) -> float:
        return max(self.inner.slack, 1e-3)

    def predict(self, rows: Rows) -> Floats:
        return self.inner.predict(self.reader.rows(rows))

    def unseen(self, categories: Texts) -> Bools:
        unseen, others = np.zeros(categories.shape, bool), self.reader.others
        unseen[:, others] = self.inner.unseen(categories[:, others])
        return unseen

    def dump(self) -> bytes:
        model = self.reader.model
        layer, encoder = (model, None) if isinstance(model, TextLayer) else (None, model.parts)
        return pack(("reading", pack((layer, encoder, self.inner.dump()))))

    @classmethod
    def load(cls, data: bytes, schema: Schema, load_inner: Callable[[bytes, Schema], Teacher]) -> Self:
        layer, encoder, inner = unpack(data, tuple[TextLayer | None, tuple[bytes, str, bool] | None, bytes])
        if (model := SentenceEncoder(*encoder) if encoder else layer) is None:
            raise ValueError("its teacher has nothing to read text with")
        reader = Reader(schema, model)
        return cls(reader, load_inner(inner, reader.read_schema))


def sentence_encoder(teacher: Teacher | None) -> SentenceEncoder | None:
    model = teacher.reader.model if isinstance(teacher, Reading) else None
    return model if isinstance(model, SentenceEncoder) else None


def remembering(teacher: Teacher | None) -> AbstractContextManager[None]:
    """Inside, the teacher's sentence encoder, if it has one, encodes no text twice."""
    return encoder.remembering() if (encoder := sentence_encoder(teacher)) else nullcontext()
