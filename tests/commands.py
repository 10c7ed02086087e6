"""The command line, run in the test's own process."""

import logging
import sys
from typing import NamedTuple

import pytest

from stream_cp.cli import main
from tests import pets


class Done(NamedTuple):
    error: str | None
    out: str
    err: str


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stream-cp", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Done(ended.value.code or None, *capfd.readouterr())

    return run


@pytest.fixture
def pets_file(tmp_path):
    """Also puts a model in the folder `store`."""
    pets.stocked(tmp_path / "store")
    return pets.write_csv(tmp_path / "pets.csv", pets.draw(600, 5)).name
