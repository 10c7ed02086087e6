"""scikit-learn's fitted forests and boosting, copied into an `Ensemble`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.libraries import installed_version
from stream_cp.model.trees.ensemble import Ensemble, Kind, Tree

_ROWS_A_TREE = 50_000
_VALUES_A_TREE = 400_000
_CHECKED_ROWS = 256


def forest_bounds(rows: int, classes: int) -> dict[str, int]:
    """Every node holds a value for each class, so these keep a forest to a few hundred megabytes."""
    drawn = min(rows, _ROWS_A_TREE)
    return {"max_samples": drawn, "min_samples_leaf": math.ceil(drawn * classes / _VALUES_A_TREE)}


def copy_forest(forest: Any) -> Ensemble:
    """A classifier or a regressor. Only the documented attributes of its trees are read."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return forest_of(
        [forest_tree(t.children_left, t.children_right, t.feature, t.threshold, t.value) for t in trees]
    )


def copy_boosting(boosting: Any, encoded: Floats) -> Ensemble:
    """scikit-learn keeps these trees private, so the copy is checked against it on some of these rows."""
    refusal = (
        f"stream-cp cannot read the boosted trees of scikit-learn {installed_version('scikit-learn')}; "
        "upgrade stream-cp, or give --teacher forest or --teacher linear"
    )
    classifies = hasattr(boosting, "predict_proba")
    try:
        nodes = [predictor.nodes for predictors in boosting._predictors for predictor in predictors]
        ensemble = boosting_of(nodes, boosting._baseline_prediction, "boosting" if classifies else "sum")
    except (AttributeError, LookupError, ValueError) as error:
        raise UserError(f"{refusal} ({error})") from error
    rows = encoded[:: 1 + len(encoded) // _CHECKED_ROWS]
    own = boosting.predict_proba(rows) if classifies else boosting.predict(rows)[:, None]
    if not np.allclose(ensemble.predict(rows), own, atol=1e-6):
        raise UserError(f"{refusal} (its copy gives other answers)")
    return ensemble


def forest_tree(left: Ints, right: Ints, feature: Ints, threshold: Floats, values: Floats) -> Tree:
    return Tree(left == -1, left, right, feature, threshold, values.reshape(len(values), -1))


def forest_of(trees: list[Tree]) -> Ensemble:
    return Ensemble.of("forest", trees, np.zeros(trees[0].values.shape[1] if trees else 0))


def boosting_of(node_arrays: Iterable[Any], baseline: Floats, kind: Kind = "boosting") -> Ensemble:
    """Each tree's nodes are a structured array, of which only the fields named here are read."""
    trees = [
        Tree(
            nodes["is_leaf"] != 0,
            nodes["left"],
            nodes["right"],
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["value"][:, None],
        )
        for nodes in node_arrays
    ]
    return Ensemble.of(kind, trees, baseline)
