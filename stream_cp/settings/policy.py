"""How p-values become sets and decisions. A bundle keeps the policy it was trained with as its default."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from stream_cp.maths.arrays import Floats
from stream_cp.maths.belief import Normalisation
from stream_cp.maths.decisions import CostRule
from stream_cp.settings.base import Settings

Level = Annotated[float, Meta(ge=1e-5, lt=1)]


class Policy(Settings, frozen=True):
    """Sets and decisions"""

    delta: Annotated[Level, Meta(description="The share of events whose set may miss the true class.")] = 0.1
    class_delta: Annotated[
        dict[str, Level], Meta(description="A δ of its own for a class, as CLASS=DELTA. Implies --mondrian.")
    ] = {}
    normalisation: Annotated[Normalisation, Meta(description="How p-values become possibilities.")] = "top"
    rule: Annotated[
        Literal["belief", CostRule],
        Meta(description="`belief` decides when the set is one class; the others weigh the costs."),
    ] = "belief"
    costs: Annotated[
        dict[str, dict[str, float]],
        Meta(
            description="Each act's cost for each true class, as JSON or a JSON or TOML file. Default: 0-1."
        ),
    ] = {}
    review_cost: Annotated[
        float | None, Meta(description='Adds the act "review" at this cost, which also prices an abstention.')
    ] = None
    pessimism: Annotated[
        float, Meta(ge=0, le=1, description="The weight that `hurwicz` puts on the upper expected cost.")
    ] = 0.5
    min_credibility: Annotated[
        float, Meta(ge=0, le=1, description="Also abstain when the top class's own p-value is below this.")
    ] = 0.0
    threshold: Annotated[
        float | None,
        Meta(description="For regression, also decide whether the value is above this, or abstain."),
    ] = None

    def deltas(self, classes: Sequence[str], *, unknown: bool = False) -> Floats:
        """Each class's δ. With `unknown`, there is a last one for a class that the model lacks, at the index -1."""
        return np.array([self.class_delta.get(name, self.delta) for name in classes] + [self.delta] * unknown)
