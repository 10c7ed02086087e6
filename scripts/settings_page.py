"""Prints docs/settings.md, from the same declarations that make the flags."""

from collections import defaultdict

import click

from stream_cp.cli import cli

INTRODUCTION = """\
# Settings

A setting comes from its flag, else from its variable, else from the TOML file that `--config` or `STREAM_CP_CONFIG`
names. `--label-delay` is `STREAM_CP_LABEL_DELAY` and the key `label_delay`. One file can serve every command; a key
that no command knows is an error.

```toml
store = "models"
horizon = "45d"          # DURATION: ms, s, m, h or d
disk_budget = "20GB"     # SIZE: kB, MB, GB or TB
drop = ["name", "notes"] # a flag that repeats; in a variable, separate the values with spaces
class_delta = { fraud = 0.05 }
```

A bundle keeps the "Sets and decisions" that it was trained with. Give one to another command to override it there.
`run` takes the settings of `score`, `monitor` and `recalibrate`.

This page is written by `python scripts/settings_page.py > docs/settings.md`."""


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        elif name != "run":
            yield prefix + name, command


def page():
    sections = defaultdict(lambda: defaultdict(list))
    for name, command in commands(cli):
        for setting in command.settings:
            usage = (
                f"{setting.flag} {setting.metavar}"
                if setting.metavar
                else " / ".join(setting.opts + setting.secondary_opts)
            )
            sections[setting.title][usage, setting.help].append(name.split()[0])
    lines = [INTRODUCTION]
    for title, settings in sections.items():
        lines += ["", f"## {title}", "", "| Flag | Meaning | Commands |", "|---|---|---|"]
        for (usage, meaning), names in settings.items():
            cells = (f"`{usage}`", meaning, ", ".join(dict.fromkeys(names)))
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
