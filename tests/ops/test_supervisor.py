import os
import signal
import subprocess
import sys
import time

PROGRAM = """
import functools, logging, os, pathlib, sys, time
from stream_cp.errors import UserError
from stream_cp.ops.supervisor import supervise

def service(name):
    with open(name, "a") as starts:
        print(os.getpid(), file=starts)
    while not pathlib.Path(f"{name}.stop").exists():
        time.sleep(0.05)
    raise UserError("its settings are wrong")

if __name__ == "__main__":
    logging.basicConfig()
    try:
        supervise({name: functools.partial(service, name) for name in ("scorer", "recalibrator")})
    except UserError as error:
        sys.exit(str(error))
"""


def starts(path, count):
    deadline = time.monotonic() + 60
    while len(pids := path.read_text().split() if path.exists() else []) < count:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return list(map(int, pids))


def test_a_crashed_service_starts_again_alone_and_only_an_error_in_a_first_start_stops_them_all(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    with subprocess.Popen(
        [sys.executable, "program.py"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as parent:
        try:
            starts(tmp_path / "scorer", 1)
            os.kill(starts(tmp_path / "recalibrator", 1)[0], signal.SIGKILL)
            starts(tmp_path / "recalibrator", 2)
            (tmp_path / "recalibrator.stop").touch()
            starts(tmp_path / "recalibrator", 3)
            (tmp_path / "scorer.stop").touch()
            _, said = parent.communicate(timeout=60)
        finally:
            parent.terminate()

    assert len(starts(tmp_path / "scorer", 1)) == 1
    assert "the recalibrator was ended by SIGKILL, and will be started again in 1 s" in said
    assert "its settings are wrong" in said
    assert (parent.returncode, "the scorer cannot run" in said) == (1, True)
