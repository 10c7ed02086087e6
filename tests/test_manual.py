"""The manual says what the product does."""

import os
import re
import shlex
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import click
import pytest

from scripts import settings_page
from stream_cp.cli import cli
from tests.broker import free_ports
from tests.programs import program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page.page()


@by_page
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_command_in_the_manual_parses():
    text = "\n".join(block for page in PAGES for block in blocks(page, r"\w+")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\$ |scripts/)?stream-cp ([^&|>#\n]*)", text, re.M)
    assert len(lines) > 15
    for line in lines:
        command, words = cli, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        values = command.make_context("stream-cp", words).params
        for setting in command.settings:
            if values[setting.name] not in (None, ()):
                setting.read(values[setting.name])


def run_page(name, folder, **variables):
    """Runs a page's shell commands, the last of which stops a service, and returns what they printed."""
    script = "".join(blocks(ROOT / "docs" / name, "sh")).replace("8000", str(free_ports(3)[0]))
    environment = (
        os.environ | variables | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    )
    command = ["bash", "-ec", f"{script}wait %1"]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    ) as shell:
        try:
            out, _ = shell.communicate(timeout=400)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            raise
    assert shell.returncode == 0
    return out


def test_the_guide_to_serving_runs(tmp_path):
    program("curl")
    out = run_page("serve.md", tmp_path, no_proxy="localhost")
    assert '{"id":"e1","model":"1-' in out
    assert 'The label is "7"' in out


def test_the_guide_to_regression_runs(tmp_path):
    program("curl")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    out = run_page("regression.md", tmp_path, no_proxy="localhost")
    assert re.search(r'{"id":"e1",.*"cuts":.*"decision":"above"}', out)
    assert re.search(r"New models: .*by refresh", out)


@pytest.mark.kafka
def test_the_tutorial_runs(kafka, tmp_path):
    # Distilling the default teacher would take most of the test's time.
    given = {"BOOTSTRAP_SERVERS": kafka, "NAME": uuid.uuid4().hex, "TEACHER": "linear"}
    out = run_page("tutorial.md", tmp_path, **{f"STREAM_CP_{name}": value for name, value in given.items()})
    assert "Sent 6,000 events" in out
    assert re.search(r"^2-\w+ ", out, re.M)
    assert len((tmp_path / "predictions.jsonl").read_text().splitlines()) == 1000
    assert all("image/svg" in (tmp_path / name).read_text() for name in ("evaluation.html", "replay.html"))
