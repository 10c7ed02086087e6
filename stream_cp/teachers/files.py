"""Opens a fitted model from a file or an MLflow folder. The kind of a file is told by its first bytes."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stream_cp.errors import UserError
from stream_cp.model.libraries import opening
from stream_cp.model.teachers.onnx import EXTRA, OnnxClassifier
from stream_cp.model.teachers.trust import check_estimator, untrusted_types

KINDS = "an ONNX, skops, joblib, pickle, LightGBM or XGBoost file, or an MLflow model folder"
_PICKLES = (b"\x80", b"\x78", b"\x1f\x8b", b"BZ", b"\xfd7zXZ", b"\x5d\0", b"\x04\x22\x4d\x18", b"ccopy_reg")
"""A pickle, or one that joblib has compressed."""
_MLFLOW_FILES = {"onnx": "data", "sklearn": "pickled_model", "lightgbm": "data", "xgboost": "data"}
"""For each flavour that can be read, the key that names its file."""


class Opened(NamedTuple):
    classifier: Any
    columns: list[str] | None = None
    """Its columns in order, if the folder records them."""


class _Signature(msgspec.Struct):
    inputs: str | None = None


class _MLmodel(msgspec.Struct):
    flavors: dict[str, dict[str, Any]]
    signature: _Signature = msgspec.field(default_factory=_Signature)


def open_teacher(path: Path, *, trust_pickle: bool) -> Opened:
    if not path.exists():
        raise UserError(f"--teacher {path} does not exist; give {KINDS}")
    with opening(f"the teacher {path}"):
        opened = _mlflow(path, trust_pickle) if path.is_dir() else Opened(_file(path, trust_pickle))
    check_estimator(opened.classifier)
    return opened


def _mlflow(folder: Path, trust_pickle: bool) -> Opened:
    if not (folder / "MLmodel").is_file():
        raise UserError(f"the folder {folder} has no file named MLmodel; give {KINDS}")
    described = msgspec.yaml.decode((folder / "MLmodel").read_bytes(), type=_MLmodel)
    if not (known := [name for name in _MLFLOW_FILES if name in described.flavors]):
        raise UserError(
            f"the MLflow model {folder} has the flavours {', '.join(described.flavors)}, and only "
            f"{', '.join(_MLFLOW_FILES)} can be read; load it in a factory of your own, named as pkg.mod:factory"
        )
    flavour = described.flavors[known[0]]
    if trust_pickle and flavour.get("code"):
        sys.path.append(str(folder / flavour["code"]))
    inputs = msgspec.json.decode(described.signature.inputs or "[]", type=list[dict[str, Any]])
    columns = [str(each["name"]) for each in inputs if "name" in each and each.get("type") != "tensor"]
    return Opened(_file(folder / flavour[_MLFLOW_FILES[known[0]]], trust_pickle), columns or None)


def _file(path: Path, trust_pickle: bool) -> Any:
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PK"):
        return _skops(path, trust_pickle)
    if start.startswith(b"\x08"):
        return _onnx(path)
    if start.startswith(b"tree"):
        from lightgbm import Booster

        return Booster(model_file=path)
    if start.startswith(b"{"):
        return _xgboost(path.read_bytes())
    if not start.startswith(_PICKLES):
        raise UserError(f"{path} is not a model that can be read; give {KINDS}")
    if not trust_pickle:
        raise UserError(
            f"{path} is a pickle, and opening one runs whatever code it holds; if you trust it, give --trust-pickle"
        )
    return _pickle(path)


def _pickle(path: Path) -> Any:
    import joblib

    # A pickled pipeline may name a function from a module of the user's.
    sys.path.append(str(Path.cwd()))
    found = joblib.load(path)
    is_bare_xgboost = type(found).__module__ == "xgboost.core"
    return _xgboost(found.save_raw()) if is_bare_xgboost else found


def _skops(path: Path, trust_pickle: bool) -> Any:
    from skops.io import get_untrusted_types, loads

    data = path.read_bytes()
    if (foreign := untrusted_types(data)) and not trust_pickle:
        raise UserError(
            f"{path} holds {', '.join(foreign)}, and opening those can run code, as a pickle does; "
            "if you trust the file, give --trust-pickle"
        )
    return loads(data, trusted=get_untrusted_types(data=data))


def _xgboost(data: bytes) -> Any:
    from xgboost import Booster, XGBClassifier, XGBRegressor

    objective = msgspec.json.decode(Booster(model_file=bytearray(data)).save_config())["learner"][
        "objective"
    ]["name"]
    classifies = objective.startswith(("binary:", "multi:")) or objective == "reg:logistic"
    estimator = (XGBClassifier if classifies else XGBRegressor)(enable_categorical=True)
    estimator.load_model(bytearray(data))
    return estimator


def _onnx(path: Path) -> OnnxClassifier:
    try:
        import onnx
    except ImportError as error:
        raise UserError(EXTRA) from error
    # This takes in any weights that lie in files beside it, so that the graph can be stored whole.
    model = onnx.load(path, format="protobuf")
    labels = [
        [each.decode() for each in attribute.strings] or list(attribute.ints)
        for node in model.graph.node
        for attribute in node.attribute
        if attribute.name.startswith("classlabels_")
    ]
    return OnnxClassifier(model.SerializeToString(), labels[-1] if labels else None)
