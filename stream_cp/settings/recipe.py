"""How a model is made. A bundle keeps its recipe, and repairs follow it."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.maths.scores import Score, ScoreName
from stream_cp.settings.base import Settings

TaskName = Literal["classification", "regression"]
StudentKind = Literal["network", "forest", "exact"]


class Recipe(Settings, frozen=True):
    """Training"""

    teacher: Annotated[
        str,
        Meta(
            description="auto, linear, forest, boosting, online, a model's file or folder, or pkg.mod:factory."
        ),
    ] = "auto"
    student: Annotated[
        StudentKind, Meta(description="`forest` is the paper's recipe; `exact` serves the teacher itself.")
    ] = "network"
    score: Annotated[ScoreName, Meta(description="The nonconformity score.")] = "ratio"
    raps_penalty: Annotated[float, Meta(gt=0, description="What RAPS adds for each further rank.")] = 0.01
    raps_free_ranks: Annotated[int, Meta(ge=0, description="The ranks that RAPS does not penalise.")] = 2
    mondrian: Annotated[
        bool, Meta(description="Calibrate each class apart, so that each one is covered.")
    ] = False
    ordered: Annotated[
        bool, Meta(description="Rows are in time order: split by time. `replay` assumes so.")
    ] = False
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="One seed gives one split and one teacher.")] = 0
    encoder: Annotated[
        str | None,
        Meta(
            description="A sentence encoder for the teacher to read text with: a Hugging Face model, or a folder."
        ),
    ] = None
    task: Annotated[TaskName, Meta(description="Whether the label is a class or a number.")] = (
        "classification"
    )

    @property
    def scoring(self) -> Score:
        return Score(self.score, self.raps_penalty, self.raps_free_ranks)
