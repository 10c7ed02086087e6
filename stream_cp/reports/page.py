"""A template filled in, as one HTML file that needs nothing else. Every value is escaped."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_cp.reports.terminal import amount, figure, printable


def write_page(path: Path, template: str, **values: object) -> None:
    templates = Environment(
        loader=PackageLoader("stream_cp.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "whole": lambda value: figure(value, ","),
        "share": lambda value: figure(value, ".1%"),
        "level": lambda value: f"{100 * value:g}%",
        "figure": figure,
        "amount": amount,
        "printable": printable,
    }
    path.write_text(templates.get_template(template).render({"widths": False} | values), encoding="utf-8")
