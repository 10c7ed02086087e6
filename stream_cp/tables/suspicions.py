"""What looks wrong in data that reads without error: ids among the features, leaks, and misspelt classes."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.schema import Feature, Labelled
from stream_cp.model.spelling import as_classes, gist, respellings
from stream_cp.model.target import as_numbers

ENOUGH_ROWS = 20
"""With fewer, any column may be unique, or match the label, by chance."""
NEARLY_ALL = 0.99
SCREENED_ROWS = 2_000
"""A sample of this size clears most columns of leaking, and saves sorting them whole."""
ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|index|no)$|[a-z]I[dD]$")
FEW_CATEGORIES = 50
SHOWN = 5


def suspicions(data: Labelled, *, flags: bool = True) -> list[str]:
    """Warnings about training data. Each says how to fix it: with `flags`, or else in `X` and `y`."""
    labels = data.labels.tolist()
    if data.schema.regression:
        # A column that tells which twentieth of the labels each one is in gives it away.
        numbers = as_numbers(data.labels)
        labels = np.searchsorted(np.quantile(numbers, np.linspace(0, 1, 21)), numbers).astype(str).tolist()
    classes = pl.Series(labels).rank("dense").to_numpy().astype(np.intp)
    found = []
    for feature, span in data.schema.layout():
        if feature.is_string:
            values = pl.Series(data.rows.categories[:, span.start].tolist(), dtype=pl.String)
        elif feature.kind != "vector":
            values = pl.Series(data.rows.numbers[:, span.start], nan_to_null=True)
        else:
            continue
        if warning := _column_warning(feature, values, classes, flags):
            found.append(warning)
    if len(found) > 2 * SHOWN:
        found[2 * SHOWN :] = [
            f"{len(found) - 2 * SHOWN:,} more columns are suspect; leave out those above to see them"
        ]
    return [*found, *(() if data.schema.regression else _class_warnings(labels, flags))]


def label_mismatch(labels: Iterable[str | None], classes: Sequence[str]) -> str | None:
    """A message if any label is not one of a model's classes, with the cause where it shows."""
    counts = Counter(as_classes(np.array(list(filter(None, labels)), dtype=object), classes).tolist())
    known = set(classes)
    unknown = [label for label, _ in counts.most_common() if label not in known]
    if not unknown:
        return None
    message = (
        f"{sum(counts[label] for label in unknown):,} of {counts.total():,} labels are not among the model's "
        f"classes: found {_listed(unknown)}, but the model knows {_listed(classes)}."
    )
    if not (twins := respellings(unknown, classes)):
        return f"{message} If they are other names for its classes, give --label-map OLD=NEW."
    if all(label == f"{name}." for label, name in twins.items()):
        cause = "end in a full stop"
    elif all(label.casefold() == name.casefold() for label, name in twins.items()):
        cause = "differ in case"
    else:
        cause = "are spelt differently"
    flags = " ".join(_label_map(*pair) for pair in list(twins.items())[:SHOWN])
    return f"{message} The labels {cause}; give {flags}{' and so on' if len(twins) > SHOWN else ''}"


def _column_warning(feature: Feature, values: pl.Series, classes: Ints, flags: bool) -> str | None:
    name = feature.name
    drop = f"leave it out with --drop {shlex.quote(name)}" if flags else "leave it out of X"
    distinct = values.n_unique()
    if distinct == 1:
        state = "is empty" if values[0] is None else "has the same value in every row"
        return f'column "{name}" {state}, so it tells the model nothing; {drop}'
    if len(values) < ENOUGH_ROWS or feature.kind == "text":
        return None
    unique = distinct >= 0.95 * len(values) and feature.kind != "time"
    if unique and (values.dtype == pl.String or _is_counter(name, values.to_numpy())):
        fix = f"name it with --id {shlex.quote(name)}, or {drop}" if flags else drop
        if values.dtype == pl.String and values.str.contains(" ").sum() > len(values) / 2:
            fix += "; if its words matter, give " + (
                f"--text {shlex.quote(name)}" if flags else f"text=[{name!r}]"
            )
        return f'column "{name}" looks like an id, with {distinct:,} different values in {len(values):,} rows; {fix}'
    sample = slice(None, None, max(1, len(classes) // SCREENED_ROWS))
    if _gives_away(values[sample], classes[sample]) and _gives_away(values, classes):
        return f'column "{name}" alone gives the label away; if it is not known before the label is, {drop}'
    if values.dtype == pl.String and distinct <= FEW_CATEGORIES:
        # Shorter names, such as "a" and "A" or "AA" and "Aa", are usually codes.
        for rarer, commoner in _twins(values.drop_nulls().to_list()):
            if len(rarer) > 2:
                return f'column "{name}" has both "{commoner}" and "{rarer}"; if they are one, respell it'
    return None


def _is_counter(name: str, numbers: Floats) -> bool:
    """Whole numbers that run in order, leave few gaps, or go by an id's name."""
    if not (numbers == np.trunc(numbers)).all():
        return False
    return bool((np.diff(numbers) > 0).all() or np.ptp(numbers) < 1.5 * len(numbers) or ID_NAME.search(name))


def _gives_away(values: pl.Series, classes: Ints) -> bool:
    """Whether a rule on this column alone removes nearly all the errors of guessing the commonest class."""
    counts, distinct = np.unique_counts(classes).counts, values.n_unique()
    if len(counts) == 1:
        return False
    allowed = (1 - NEARLY_ALL) * (len(classes) - counts.max())
    if distinct <= len(classes) / 5 and distinct <= 10 * len(counts):
        pairs = pl.DataFrame({"value": values, "class": classes}).group_by("value", "class").len()
        return bool(len(classes) - pairs.group_by("value").agg(pl.max("len"))["len"].sum() <= allowed)
    if values.dtype == pl.String:
        return False
    # Where thresholds separate the classes, the label hardly changes along the sorted column.
    # Ties are ordered by a hash of position, since the file itself may be sorted by class.
    shuffle = pl.Series(np.arange(len(classes))).hash().to_numpy()
    changes = np.count_nonzero(np.diff(classes[np.lexsort((shuffle, values.to_numpy()))]))
    return bool(changes - (len(counts) - 1) <= allowed)


def _class_warnings(labels: list[str], flags: bool) -> Iterator[str]:
    for rarer, commoner in _twins(labels):
        fix = f"give {_label_map(rarer, commoner)}" if flags else "respell them in y"
        yield f'classes "{rarer}" and "{commoner}" differ only in case or punctuation; if they are one class, {fix}'


def _twins(names: list[str]) -> Iterator[tuple[str, str]]:
    """Each name that looks like another spelling of a commoner one, with that one."""
    commonest: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        if (twin := commonest.setdefault(gist(name), name)) != name:
            yield name, twin


def _label_map(old: str, new: str) -> str:
    return f"--label-map {shlex.quote(f'{old}={new}')}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:SHOWN]) + (", ..." if len(names) > SHOWN else "")
