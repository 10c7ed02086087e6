"""Finds the engine that `--engine` names."""

import logging

from stream_cp.engines.base import PYTHON, Engine
from stream_cp.errors import UserError
from stream_cp.settings.scoring import EngineChoice

log = logging.getLogger(__name__)

_INTERFACE = 1
"""The version of `stream_cp_native`'s interface that this release is written for."""
_INSTALL = "run `pip install ./native` in a checkout of this release of stream-cp, which needs Rust"


def chosen_engine(choice: EngineChoice) -> Engine:
    if choice.engine == "python":
        return PYTHON
    try:
        import stream_cp_native
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "stream_cp_native"
        if is_absent and choice.engine == "auto":
            return PYTHON
        cause = "is not installed" if is_absent else f"cannot be loaded ({error})"
    else:
        if stream_cp_native.INTERFACE == _INTERFACE:
            from stream_cp.engines.native.engine import NativeEngine

            return NativeEngine()
        cause = "is from another release"
    if choice.engine == "native":
        raise UserError(f"--engine native needs stream-cp-native, which {cause}; {_INSTALL}")
    log.warning("the Python engine runs, as stream-cp-native %s; %s", cause, _INSTALL)
    return PYTHON
