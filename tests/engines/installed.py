"""The native engine, for the tests that need it."""

from importlib.util import find_spec

from stream_cp.engines.choice import chosen_engine
from stream_cp.settings.scoring import EngineChoice
from tests.programs import lacking


def engine_named(name):
    if name == "native" and not find_spec("stream_cp_native"):
        lacking("this test needs the native engine; run `.venv/bin/pip install ./native`")
    return chosen_engine(EngineChoice(name))
