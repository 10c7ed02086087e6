"""A bundle: one immutable version of a model, with a manifest that says what it is and how it was made."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from stream_cp.maths.scores import Score
from stream_cp.model.calibration import Calibration
from stream_cp.model.model import Model, Student
from stream_cp.model.reference import Reference
from stream_cp.model.regression import RegressionModel
from stream_cp.model.schema import Schema
from stream_cp.model.segments import SegmentOffsets
from stream_cp.model.target import Target
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe

FORMAT = 4
"""The newest format that this release reads.

In format 2, a student's trees are plain arrays, a user's classifier is stored with the form of its inputs, and a
feature can be a time. In format 3, a model can have segments, and a feature can be a text. In format 4, a model
can be for regression.

A bundle carries the lowest format whose scorers can serve it, so that they can run beside newer ones in an upgrade.
"""

Step = Literal["train", "calibrate", "seal", "distil", "refresh", "refit"]
"""What made a model. In this and other released values, `seal` means a new calibration table."""


class Data(msgspec.Struct, frozen=True):
    """Labelled rows that a model was made from."""

    name: str
    rows: int
    sha256: str
    of: Literal["file", "values", "labels"]
    """What was hashed: a file's bytes, the values of rows that were in no file, or each event's id and label."""
    period: tuple[float, float] | None = None
    """The times of the first and the last event."""


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """What the maker of a model says of it."""

    recipe: Recipe
    """With the teacher that `auto` chose."""
    policy: Policy
    step: Step = "train"
    parent: str | None = None
    reason: str = ""
    guarantee: Literal["seal", "tracking", "none"] = "seal"
    """`tracking` for a network that changed after its calibration was made, and `none` for the paper's forest."""
    frozen_teacher: bool = False
    """The user fitted the teacher, or only logged it: it is never refitted, and nothing is refreshed."""
    teacher_in: str | None = None
    """The version whose folder holds this model's teacher, if any. The store fills it for a new teacher."""
    quality: dict[str, Any] = {}
    data: Data | None = None
    """Early bundles have none."""
    calibration_data: Data | None = None
    """The rows that the user gave to calibrate on, if any."""
    settings: dict[str, Any] = {}
    """Every setting that the user gave for the training that this model descends from."""
    reference: Reference | None = None
    """How the model of that training answered its calibration rows."""


class Manifest(Provenance, frozen=True, kw_only=True):
    format: int
    version: str
    created: float
    classes: tuple[str, ...]
    schema: Schema
    score: Score
    calibration: str = msgspec.field(name="seal")
    """The id of its calibration table."""
    checksums: dict[str, str]
    libraries: dict[str, str] = {}
    """The versions that were installed where it was stored. Early bundles have none."""
    target: Target | None = None
    """Only for regression."""
    digest: str = ""
    """The checksum of the manifest's own file, as it is with this field empty."""

    def model(self, student: Student, calibration: Calibration, offsets: SegmentOffsets | None) -> Model:
        """From the bundle's other parts."""
        parts = self.schema, self.classes, student, self.score, calibration, offsets
        return RegressionModel(*parts, target=self.target) if self.target else Model(*parts)


@dataclass(frozen=True, eq=False)
class Bundle:
    manifest: Manifest
    model: Model

    @property
    def version(self) -> str:
        return self.manifest.version
