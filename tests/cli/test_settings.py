import json
from pathlib import Path

import pytest

from stream_cp.cli import cli


def delta(run, pets_file, *more):
    return json.loads(run("predict", pets_file, "--store", "store", *more).out.splitlines()[0])["delta"]


def test_flags_beat_variables_which_beat_the_config(run, pets_file, monkeypatch):
    assert delta(run, pets_file) == 0.1
    Path("c.toml").write_text('delta = 0.2\nlabel-delay = 5\nhorizon = "2d"\n[label_map]\nold = "new"')
    assert delta(run, pets_file, "--config", "c.toml") == 0.2
    monkeypatch.setenv("STREAM_CP_DELTA", "0.3")
    assert delta(run, pets_file, "--config", "c.toml") == 0.3
    assert delta(run, pets_file, "--config", "c.toml", "--delta", ".4") == 0.4


def test_costs_come_from_the_config_a_file_or_a_flag(run, pets_file):
    Path("c.toml").write_text('rule = "maximin"\n[costs]\nkeep = {cat = 0, "*" = 9}\nrehome = {"*" = 1}')
    Path("costs.json").write_text(costs := '{"keep": {"cat": 0, "*": 9}, "rehome": {"*": 1}}')
    ways = [
        ("--config", "c.toml"),
        *(("--rule", "maximin", "--costs", given) for given in ("costs.json", costs)),
    ]
    [output] = {run("predict", pets_file, "--store", "store", *way).out for way in ways}
    assert {json.loads(line)["decision"] for line in output.splitlines()} == {"keep", "rehome"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict pets.csv", "--store is required"),
        ("predict pets.csv --store empty", "holds no model"),
        ("predict absent.csv --store store", "absent.csv does not exist"),
        ("predict pets.csv --store store --delta 1.5", "is not valid: Expected float < 1"),
        ("predict pets.csv --store store --delta nan", "write a number"),
        ("predict pets.csv --store store --review-cost inf", "write a number"),
        ("predict pets.csv --store store --rule best", "choose from belief, e-admissibility"),
        ("predict pets.csv --store store --class-delta cat", "KEY=VALUE"),
        ("predict pets.csv --store store --class-delta cat=.2", "--mondrian"),
        ("predict pets.csv --store store --model 7", 'no model "7"'),
        ("predict pets.csv --store store --config typo.toml", 'did you mean "delta"'),
        ("predict pets.csv --store store --config absent.toml", "cannot read absent.toml"),
        ("predict pets.csv --store nothing://x", "cannot open the store"),
        ("train pets.csv --store new --label pett", 'did you mean "pet"'),
        ("train pets.csv --store new", '--label; it has "size", "coat"'),
        ("predict pets.csv --store store --config sections.toml", "a section [train]"),
        ("predict pets.csv --store store --output ./pets.csv", "would overwrite the data"),
        ("replay pets.csv --label pet --output pets.csv", "would overwrite the data"),
        ("predict pets.csv --store store --output out.xlsx", "cannot write a .xlsx file"),
        ("evaluate pets.csv --store store --label coat", '"coat" is a feature'),
        (
            "evaluate pets.csv --store store --label pet --label-map cat=a --label-map dog=b --label-map fox=c",
            "600 of 600 labels",
        ),
        ("replay pets.csv --label pet", "none past --warmup 2000"),
        ("replay pets.csv --label pet --horizon soon", "units ms, s, m, h, d"),
        ("replay pets.csv --label pet --disk-budget 1kB", "--disk-budget"),
        ("replay pets.csv --label pet --warmup 300 --store store", "has a live model"),
        ("replay pets.csv --label pet --warmup 300 --event-time size", "goes back"),
        ("score --store store --name a/b", "--name 'a/b' is not valid"),
        ("score --store store --predictions-topic stream-cp.events", "two jobs"),
        ("models rollback --store store", "no earlier model"),
    ],
)
def test_a_mistake_exits_with_its_cause(run, pets_file, arguments, cause):
    Path("typo.toml").write_text("delat = 0.2")
    Path("sections.toml").write_text("[train]\ndelta = 0.2")
    done = run(*arguments.split())
    assert cause in done.error
    assert done.out == ""


def test_every_command_has_help(run):
    for name, command in cli.commands.items():
        for words in [(name, inner) for inner in getattr(command, "commands", ())] or [(name,)]:
            done = run(*words, "--help")
            assert done.error is None
            assert "--config" in done.out
