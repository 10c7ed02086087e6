"""What `train` and `evaluate` print."""

from collections.abc import Sequence

from stream_cp.adapt.segment_statistics import SegmentRow
from stream_cp.adapt.weak_segments import WeakSegment
from stream_cp.model.bundle import Manifest
from stream_cp.model.schema import Schema
from stream_cp.reports.evaluation import Choice, Decisions, Evaluation
from stream_cp.reports.terminal import amount, between, figure, say, table

_KINDS = {
    "number": "Numbers",
    "category": "Categories",
    "time": "Times",
    "vector": "Vectors",
    "text": "Texts",
}
_MOST_NAMES = 12
_MOST_CLASSES = 30


def print_schema(schema: Schema) -> None:
    rows = []
    for kind, title in _KINDS.items():
        features = [feature for feature in schema.features if feature.kind == kind]
        names = [f"{f.name} ({f.width})" if kind == "vector" else f.name for f in features]
        more = f", and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        if names:
            rows.append((title, ", ".join(names[:_MOST_NAMES]) + more))
    table(("", ""), rows, left=2)


def print_training(manifest: Manifest) -> None:
    """What was fitted, and what distillation gained and cost."""
    quality, score = manifest.quality, "tail" if manifest.schema.regression else manifest.score.name
    rows = [
        ("Teacher", f"{quality['teacher']}, on {quality['fit_rows']:,} rows"),
        ("Student", f"{manifest.recipe.student} {quality['network'] or ''}"),
        ("Calibration", f"{score} score, on {quality['calibration_rows']:,} rows"),
    ]
    if manifest.schema.regression:
        rows += (
            [("Beside the teacher", f"R² {quality['r2']:.3f}, between the two's predictions")]
            if quality["r2"]
            else []
        )
    elif manifest.recipe.student != "exact" and quality["exact_microseconds"]:
        speed = f"{quality['microseconds']:.1f} µs an event in batches, against {quality['exact_microseconds']:.1f}"
        sizes = f"raw set size {quality['set_size']:.2f}, against {quality['exact_set_size']:.2f}"
        rows.append(("Beside exact", f"{speed}; {sizes}"))
        rows.append(
            ("Top class", f"differs from the teacher's on {quality['top_class_differs']:.1%} of the rows")
        )
    table(("", ""), rows, left=2)


def print_evaluation(result: Evaluation) -> None:
    rows = [
        (
            "Coverage",
            f"{result.coverage:.3f}",
            f"95%: {between(result.coverage_interval)}; promised: {1 - result.delta:g}",
        ),
        (
            "Raw coverage",
            f"{result.raw_coverage:.3f}",
            "before normalisation"
            + (f"; this calibration's true value: {between(i)}" if (i := result.seal_interval) else ""),
        ),
        ("Set size", f"{result.set_size:.2f}", f"raw: {result.raw_set_size:.2f}"),
        ("Accuracy", f"{result.accuracy:.3f}", "of the top class"),
        (
            "Abstentions",
            f"{result.abstention_rate:.1%}",
            f"{result.rule} rule; to review in all: {result.review_rate:.1%}",
        ),
        ("Errors", figure(result.error_when_decided, ".1%"), "among events decided as a class"),
        ("Cost", figure(result.cost), "per event; an abstention counts only if a review has a cost"),
    ]
    if fidelity := result.fidelity:
        rows.append(
            (
                "Fidelity",
                f"{fidelity.r2:.3f}",
                f"R² to exact p-values; exact set size: {fidelity.exact_set_size:.2f}",
            )
        )
    if result.unknown_class_rows:
        rows.append(
            (
                "Unknown",
                f"{result.unknown_class_rows:,}",
                "rows of a class the model lacks, counted as misses",
            )
        )
    table(("", "", ""), rows, left=3)
    say()
    _print_classes(result)
    print_segments(result.segments, result.weak_segments)


def print_segments(
    segments: Sequence[SegmentRow], weak: Sequence[WeakSegment], *, widths: bool = False
) -> None:
    if segments:
        say()
        table(
            ("Segment", "", "Rows", "Coverage", "95%", "Raw coverage", "Width" if widths else "Set size"),
            (
                (
                    s.column,
                    s.value,
                    f"{s.rows:,}",
                    figure(s.coverage),
                    between(s.coverage_interval),
                    figure(s.raw_coverage),
                    amount(s.set_size) if widths else f"{s.set_size:.2f}",
                )
                for s in segments
            ),
            left=2,
        )
    if weak:
        say()
    for each in weak:
        say(
            f"Where {each.description}, coverage is only {each.coverage:.3f}, over {each.rows:,} rows. {each.remedy}",
            "yellow",
        )


def _print_classes(result: Evaluation) -> None:
    classes = list(result.by_class.items())
    if len(classes) > _MOST_CLASSES:
        say(f"The 10 least covered of {len(classes)} classes (--json has all):")
        classes = sorted(classes, key=lambda item: item[1].coverage)[:10]
    table(
        ("Class", "Rows", "δ", "Coverage", "95%", "Set size", "Reviewed", "Recall"),
        (
            (
                name,
                f"{c.rows:,}",
                f"{c.delta:g}",
                f"{c.coverage:.3f}",
                between(c.coverage_interval),
                f"{c.set_size:.2f}",
                f"{c.review_rate:.1%}",
                figure(c.recall, ".1%"),
            )
            for name, c in classes
        ),
    )


def print_choices(result: Evaluation, *, of_teacher: bool) -> None:
    whose = "teacher" if of_teacher else "student"
    say(
        f"Choosing δ: the belief rule, then a plain threshold on the {whose}'s probability that reviews as many."
    )
    names = list(result.by_class) if len(result.by_class) <= 4 else []
    recalls = [f"Recall {name}" for name in names] or ["Mean recall", "Least recall"]

    def cells(decisions: Decisions) -> list[str]:
        found = list(decisions.recall.values()) or [0.0]
        shown = found if names else [sum(found) / len(found), min(found)]
        shares = (decisions.review_rate, decisions.error_when_decided, *shown)
        return [*(figure(share, ".1%") for share in shares), figure(decisions.cost)]

    def pair(choice: Choice) -> list[list[str]]:
        return [
            [f"δ = {choice.delta:g}", f"{choice.coverage:.3f}", *cells(choice.belief)],
            [f"  above {choice.threshold:.3f}", "", *cells(choice.plain)],
        ]

    header = ("Rule", "Coverage", "Reviewed", "Errors", *recalls, "Cost")
    table(header, (row for choice in result.choices for row in pair(choice)))
