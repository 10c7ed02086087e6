"""Teachers that learn one label at a time: river's adaptive forest, or a user's own river classifier.

River's trees can be saved only by pickle. So a teacher is stored as its latest learnt, and is taught them again
when it is loaded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Labelled, Rows, Schema
from stream_cp.model.teachers.base import sorted_classes
from stream_cp.model.teachers.raw import blamed, class_names, raw_columns

KEPT_ROWS = 20_000


@dataclass(eq=False)
class Online:
    classes: tuple[str, ...]
    schema: Schema
    classifier: Any
    encoder: Encoder | None = None
    """The adaptive forest reads encoded rows, and a user's classifier raw ones."""
    learnt: Labelled | None = None
    """None for a classifier that came fitted."""
    storable: bool = True
    slack: float = 1e-9

    @staticmethod
    def adaptive_forest(seed: int) -> Any:
        from river.forest import ARFClassifier

        return ARFClassifier(seed=seed)

    @classmethod
    def fit(cls, data: Labelled, classes: Sequence[str], seed: int) -> Self:
        encoder = Encoder.fit(data.rows)
        return cls(tuple(classes), data.schema, cls.adaptive_forest(seed), encoder).learn(data[-KEPT_ROWS:])

    def learn(self, data: Labelled) -> Self:
        """Learns these rows in order, in place. They may hold new classes."""
        classes, labels = self._labels(data)
        with blamed(self.classifier):
            for record, label in zip(self._records(data.rows), labels, strict=True):
                self.classifier.learn_one(record, label)
        if self.learnt is not None:
            rows = Rows.concatenate([self.learnt.rows, data.rows])
            data = Labelled(self.schema, rows, np.concatenate([self.learnt.labels, data.labels]))
        self.classes, self.learnt = classes, data[-KEPT_ROWS:]
        return self

    def predict(self, rows: Rows) -> Floats:
        answers = self._answers(self.classifier, rows)
        labels = list(dict.fromkeys(label for answer in answers for label in answer))
        # The floor makes a row that it has no opinion on uniform.
        probabilities = np.full((len(rows), len(self.classes)), 1e-30)
        for label, name in zip(labels, self._names(labels), strict=True):
            if name in self.classes:
                probabilities[:, self.classes.index(name)] += [answer.get(label, 0.0) for answer in answers]
        probabilities[~np.isfinite(probabilities).all(axis=1)] = 1
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def has_learnt(self, rows: Rows) -> bool:
        """River has no mark of a fitted classifier, so it is compared with a blank copy of itself."""
        return self._answers(self.classifier, rows) != self._answers(self.classifier.clone(), rows)

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories) if self.encoder else np.zeros(categories.shape, bool)

    def dump(self) -> bytes:
        if not self.storable:
            raise UserError("a river model can be stored only through a factory; name it as pkg.mod:factory")
        if self.learnt is None:
            return pack(("factory", pack(((), b""))))
        return pack(("online", pack((self.encoder, self.learnt))))

    @classmethod
    def load(cls, data: bytes, classes: tuple[str, ...], seed: int, classifier: Any | None) -> Self:
        """`classifier` is a user's, still blank."""
        encoder, learnt = unpack(data, tuple[Encoder | None, Labelled])
        blank = cls.adaptive_forest(seed) if classifier is None else classifier
        return cls(classes, learnt.schema, blank, encoder).learn(learnt)

    def _labels(self, data: Labelled) -> tuple[tuple[str, ...], Sequence[Any]]:
        """Its classes once it has learnt these rows, and their labels as it takes them."""
        classes = sorted_classes(self.classes, data.labels.tolist())
        if not self.classifier._multiclass and len(classes) > 2:
            raise UserError(
                f"the teacher, a {type(self.classifier).__name__}, knows only two classes, and the data has "
                f"{len(classes)}; wrap it in river's OneVsRestClassifier"
            )
        return classes, (data.labels if self.classifier._multiclass else data.labels == classes[1]).tolist()

    def _names(self, labels: list[Any]) -> list[str]:
        if self.learnt is None:
            return class_names(labels, self.classes) if labels else []
        return labels if self.classifier._multiclass else [self.classes[label] for label in labels]

    def _answers(self, classifier: Any, rows: Rows) -> list[Any]:
        with blamed(classifier):
            return [classifier.predict_proba_one(record) for record in self._records(rows)]

    def _records(self, rows: Rows) -> list[dict[Any, Any]]:
        if self.encoder:
            return [dict(enumerate(row)) for row in self.encoder(rows).tolist()]
        columns = raw_columns(self.schema, rows)
        cells = zip(*(column.tolist() for column in columns.values()), strict=True)
        # To river a missing value is an absent key, and only NaN differs from itself.
        return [{name: v for name, v in zip(columns, row, strict=True) if v == v} for row in cells]
