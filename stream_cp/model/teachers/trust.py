"""Which code a store may name: the types that skops may rebuild, and the factories that may be called."""

import importlib
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stream_cp.errors import UserError
from stream_cp.model.libraries import opening
from stream_cp.settings.recipe import TaskName

_FACTORY = re.compile(r"\w+(\.\w+)*:\w+")
_TRUSTED = frozenset(
    {
        "collections.OrderedDict",
        "functools.partial",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "lightgbm.sklearn.LGBMRegressor",
        "numpy.dtype",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRegressor",
    }
)
"""Beyond what skops trusts by itself."""
_LIBRARIES = frozenset({"_loss", "lightgbm", "numpy", "scipy", "sklearn", "xgboost"})
"""Those whose objects may be stored. `_loss` is a compiled part of scikit-learn."""


def dump_estimator(estimator: object) -> bytes:
    """Raises `UserError` if it could not be loaded again."""
    from skops.io import dumps
    from skops.io.exceptions import UnsupportedTypeException

    # skops asks each object for its state, and some of other libraries abort the process when they are asked.
    if foreign := next(_foreign_types(estimator, set()), None):
        raise UserError(f"the teacher holds {foreign}, which a store is not trusted to rebuild")
    try:
        data: bytes = dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    except (TypeError, UnsupportedTypeException) as error:
        raise UserError(f"the teacher cannot be stored without pickle ({error})") from error
    _check_types(data)
    return data


def load_estimator(data: bytes) -> Any:
    """Raises `UserError` if the installed libraries cannot rebuild it."""
    with opening("the teacher"):
        from skops.io import loads

        _check_types(data)
        return loads(data, trusted=list(_TRUSTED))


def untrusted_types(data: bytes) -> list[str]:
    from skops.io import get_untrusted_types

    return sorted(set(get_untrusted_types(data=data)) - _TRUSTED)


def _foreign_types(value: object, seen: set[int]) -> Iterator[str]:
    library = type(value).__module__.partition(".")[0]
    if library not in _LIBRARIES and not _is_standard(library):
        yield f"{type(value).__module__}.{type(value).__qualname__}"
    elif id(value) not in seen:
        seen.add(id(value))
        inside = (
            getattr(value, "__dict__", ()) if library == "sklearn" and not isinstance(value, dict) else value
        )
        inside = list(inside.values()) if isinstance(inside, dict) else inside
        for each in inside if isinstance(inside, list | tuple | set) else ():
            yield from _foreign_types(each, seen)


def _check_types(data: bytes) -> None:
    if foreign := untrusted_types(data):
        raise UserError(f"the teacher holds {', '.join(foreign)}, which a store is not trusted to rebuild")


def is_factory(name: str) -> bool:
    return bool(_FACTORY.fullmatch(name))


def call_factory(name: str) -> Any:
    """What `pkg.mod:factory` returns. The working directory is importable."""
    factory = _find(name)
    try:
        classifier = factory()
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise UserError(f"the teacher {name} failed when called with no arguments ({error})") from error
    check_estimator(classifier)
    return classifier


def is_booster(classifier: object) -> bool:
    """Whether it is LightGBM's own kind of model, which gives probabilities from `predict`."""
    return type(classifier).__module__ == "lightgbm.basic"


def is_river(estimator: object) -> bool:
    return hasattr(estimator, "learn_one")


def check_estimator(estimator: object, task: TaskName | None = None) -> None:
    """Refuses what cannot be a teacher for this task, or without one, for any."""
    # LightGBM's own models and ONNX graphs do not say which they are, so only their outputs can tell.
    either = is_booster(estimator) or hasattr(estimator, "graph")
    classifies = any(
        hasattr(estimator, name) for name in ("predict_proba", "decision_function", "predict_proba_one")
    )
    regresses = not classifies and any(hasattr(estimator, name) for name in ("predict", "predict_one"))
    if is_river(estimator):
        from river.base import Regressor

        # A river pipeline has the methods of both, and is an instance of whichever its last step is.
        regresses = isinstance(estimator, Regressor)
        classifies &= not regresses
    suits = {"classification": classifies, "regression": regresses, None: classifies or regresses}[task]
    if not isinstance(estimator, type) and (either or suits):
        return
    kind = f"the teacher, a {type(estimator).__name__},"
    if task == "regression":
        fault = "is a classifier" if classifies else "has neither predict nor predict_one"
        raise UserError(f"{kind} {fault}; --task regression needs a scikit-learn style or river regressor")
    raise UserError(
        f"{kind} has neither predict_proba, decision_function nor predict_proba_one; give a scikit-learn style or "
        f"river classifier that scores each class{', or give --task regression' * regresses}"
    )


def _find(name: str) -> Callable[[], Any]:
    module, _, attribute = name.partition(":")
    refusal = UserError(f'the teacher "{name}" is no factory of yours; name one as pkg.mod:factory')
    # Checked before the import and after it, as a module may run on import, or re-export another's function.
    if not is_factory(name) or _is_standard(module) or "__main__" in module:
        raise refusal
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        factory: Callable[[], Any] = getattr(importlib.import_module(module), attribute)
    except (ImportError, SyntaxError, AttributeError) as error:
        raise UserError(
            f"cannot import the teacher {name} ({error}); install its module, or run where that file is"
        ) from error
    if not callable(factory) or _is_standard(getattr(factory, "__module__", None) or "builtins"):
        raise refusal
    return factory


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
