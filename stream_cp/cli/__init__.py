"""The command line. A command imports what is heavy only when it runs, so that `--help` and the scorer start fast."""

import os
import sys

import click

from stream_cp.cli import files, logs, models, services, streams
from stream_cp.errors import UserError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="stream-cp")
def cli() -> None:
    """Honest uncertainty on a Kafka stream. Start with `stream-cp demo`.

    Settings come from flags, then STREAM_CP_* variables, then --config FILE.
    """


for _module in (files, streams, services, models):
    for _command in _module.COMMANDS:
        cli.add_command(_command)


def main() -> None:
    logs.configure("text")
    try:
        cli(prog_name="stream-cp")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
