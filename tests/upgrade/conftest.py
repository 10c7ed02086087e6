import io
import subprocess
import tarfile
from pathlib import Path

import pytest

FORMAT_1 = "f406781"
"""The last commit that wrote format 1 of the monitor's state and of the internal topics."""


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The environment in which `python -m stream_cp` runs that commit's code."""
    command = ["git", "archive", FORMAT_1, "stream_cp"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history does not reach commit {FORMAT_1}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder)}
