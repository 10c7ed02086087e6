"""Programs that some tests need. Without one they skip, except under CI, where that must not pass unseen."""

import os
import shutil

import pytest


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def missing(what):
    lacking(f"this test needs {what} on the PATH")


def program(*names):
    """The first of these that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(" or ".join(names))
