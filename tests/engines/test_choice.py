import builtins
import sys
from types import SimpleNamespace

import pytest

import stream_cp
from stream_cp.engines.choice import chosen_engine
from stream_cp.errors import UserError
from stream_cp.settings.scoring import EngineChoice
from tests.engines.installed import engine_named

FAULTS = {
    "is not installed": ModuleNotFoundError(name="stream_cp_native"),
    "cannot be loaded": ImportError("wrong architecture"),
    "is from another release": SimpleNamespace(INTERFACE=0),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_without_a_usable_native_engine_auto_is_python_and_native_names_the_cause(monkeypatch, caplog, cause):
    real_import, found = builtins.__import__, FAULTS[cause]

    def importing(name, *arguments):
        if name == "stream_cp_native" and isinstance(found, ImportError):
            raise found
        return real_import(name, *arguments)

    monkeypatch.setitem(sys.modules, "stream_cp_native", found)
    monkeypatch.setattr(builtins, "__import__", importing)
    assert chosen_engine(EngineChoice("python")).name == "python"
    assert not caplog.messages
    assert chosen_engine(EngineChoice("auto")).name == "python"
    assert (cause in caplog.text) == (cause != "is not installed")
    with pytest.raises(UserError, match=rf"{cause}.*pip install \./native"):
        chosen_engine(EngineChoice("native"))


def test_auto_takes_the_native_engine_once_it_is_installed():
    assert engine_named("native").name == chosen_engine(EngineChoice()).name == "native"


def test_a_misspelt_engine_is_refused_with_the_right_spelling(tmp_path):
    with pytest.raises(UserError, match=r"engine='Native' is not valid: .*native"):
        stream_cp.load(tmp_path, engine="Native")
