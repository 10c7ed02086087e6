"""The libraries that a stored model depends on: their versions, and what they raise when they cannot open it."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import metadata

from stream_cp.errors import UserError

_RECORDED = ("stream-cp", "numpy", "scikit-learn", "skops", "river")
_RECORDED_IF_LOADED = ("lightgbm", "xgboost", "onnxruntime")


@cache
def installed_version(name: str) -> str | None:
    """It is read from the package's metadata, so the library is not imported."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def library_versions() -> dict[str, str]:
    names = [*_RECORDED, *(name for name in _RECORDED_IF_LOADED if name in sys.modules)]
    return {name: version for name in names if (version := installed_version(name))}


def compare_versions(stored: Mapping[str, str]) -> str:
    """The versions that a model was stored with, and those that are installed, as the tail of an error."""
    present = _listed({name: installed_version(name) for name in stored or library_versions()})
    if not stored:
        return f"the versions that it was stored with were not recorded, and this process has {present}"
    return f"it was stored with {_listed(stored)}, and this process has {present}"


@contextmanager
def opening(what: str, failure: str = "cannot be opened") -> Iterator[None]:
    """Around another library's work on stored bytes. What another version wrote can make it raise anything."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{what} {failure} ({type(error).__name__}: {cause[:300]})") from error


def _listed(versions: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name} {version}" if version else f"no {name}" for name, version in versions.items())
