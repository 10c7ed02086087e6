"""Results as text for a terminal. What users named is printed as text, never as markup or control codes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(line: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(line), style))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], *, left: int = 1) -> None:
    """The first `left` columns hold words, and the rest figures."""
    grid = Table(box=None, pad_edge=False, show_header=any(header))
    for place, title in enumerate(header):
        grid.add_column(Text(printable(title)), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    # Only a terminal has an edge to wrap at.
    (console if console.is_terminal else Console(width=400)).print(grid)


def figure(value: float | None, layout: str = ".3f") -> str:
    return "-" if value is None else format(value, layout)


def amount(value: float | None) -> str:
    """In a label's own units, of whatever size: four significant digits, or all those before the point."""
    if value is None or not math.isfinite(value):
        return "-" if value is None else "unbounded"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def between(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}"


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar on stderr, which leaves no trace."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        yield bar
