"""Reads the forests and boosting of format 1, which skops wrote, without skops or scikit-learn.

A skops file is a zip. Its `schema.json` describes each object, and names the `.npy` member that holds each array.
scikit-learn refuses nodes whose fields are not exactly those of its own version, so here they are read by name.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np

from stream_cp.maths.arrays import Ints
from stream_cp.model.libraries import opening
from stream_cp.model.trees.ensemble import Ensemble, Tree
from stream_cp.model.trees.fitted import boosting_of, forest_of, forest_tree


def is_skops(data: bytes) -> bool:
    return data.startswith(b"PK")


def read_skops(data: bytes, width: int) -> tuple[Ensemble, Ints]:
    """The trees, for rows of this width, and the class of each output. Raises `ValueError` if they are not whole."""
    with opening("its trees"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        estimator = _attributes(json.loads(archive.read("schema.json")))
        if "estimators_" in estimator:
            ensemble = forest_of([_tree(archive, each) for each in estimator["estimators_"]["content"]])
        else:
            predictors = [each for round in estimator["_predictors"]["content"] for each in round["content"]]
            ensemble = boosting_of(
                (_array(archive, _attributes(each)["nodes"]) for each in predictors),
                _array(archive, estimator["_baseline_prediction"]),
            )
        classes = _array(archive, estimator["classes_"]) if "classes_" in estimator else None
    ensemble.check(width)
    return ensemble, np.arange(ensemble.outputs) if classes is None else classes


def _tree(archive: zipfile.ZipFile, estimator: Any) -> Tree:
    tree = _attributes(_attributes(estimator)["tree_"])
    nodes, values = _array(archive, tree["nodes"]), _array(archive, tree["values"])
    return forest_tree(
        nodes["left_child"], nodes["right_child"], nodes["feature"], nodes["threshold"], values
    )


def _attributes(described: Any) -> Any:
    return described["content"]["content"]


def _array(archive: zipfile.ZipFile, described: Any) -> Any:
    return np.load(io.BytesIO(archive.read(described["file"])), allow_pickle=False)
