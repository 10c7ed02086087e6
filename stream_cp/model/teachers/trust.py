"""Which code a store may name: the types that skops may rebuild, and the factories that may be called."""

import importlib
import re
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stream_cp.errors import UserError
from stream_cp.model.libraries import opening

_FACTORY = re.compile(r"\w+(\.\w+)*:\w+")
_TRUSTED = frozenset(
    {
        "collections.OrderedDict",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "numpy.dtype",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.tree._tree.Tree",
    }
)
"""Beyond what skops trusts by itself."""


def dump_estimator(estimator: object) -> bytes:
    """Raises `UserError` if it could not be loaded again."""
    from skops.io import dumps
    from skops.io.exceptions import UnsupportedTypeException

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


def _check_types(data: bytes) -> None:
    from skops.io import get_untrusted_types

    if foreign := sorted(set(get_untrusted_types(data=data)) - _TRUSTED):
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
    check_classifier(classifier)
    return classifier


def check_classifier(classifier: object) -> None:
    if not hasattr(classifier, "predict_proba") and not hasattr(classifier, "predict_proba_one"):
        raise UserError(
            f"the teacher, a {type(classifier).__name__}, has neither predict_proba nor predict_proba_one; "
            "give a scikit-learn style or river classifier that returns probabilities"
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
