"""What `train` and `evaluate` print of a regression model."""

from stream_cp.reports.evaluation_text import print_segments
from stream_cp.reports.interval_evaluation import IntervalEvaluation
from stream_cp.reports.terminal import amount, between, figure, table


def print_evaluation(result: IntervalEvaluation) -> None:
    promise = f"95%: {between(result.coverage_interval)}; promised: {1 - result.delta:g}"
    rows = [
        ("Coverage", figure(result.coverage), promise),
        ("Width", amount(result.width), "the mean, in the label's units"),
        ("Missed above", f"{result.missed_above:.1%}", f"by {amount(result.miss_above)} on average"),
        ("Missed below", f"{result.missed_below:.1%}", f"by {amount(result.miss_below)} on average"),
        (
            "Interval score",
            amount(result.interval_score),
            "the width, plus 2 / δ times any miss; less is better",
        ),
        ("Error", amount(result.mean_absolute_error), "the mean distance from the prediction to the label"),
    ]
    if decisions := result.decisions:
        question = f"on whether the value is above {decisions.threshold:g}, as {decisions.above:.1%} are"
        rows += [
            ("Abstentions", f"{decisions.abstention_rate:.1%}", question),
            (
                "Wrong decisions",
                figure(decisions.error_when_decided, ".1%"),
                "among the events that were decided",
            ),
        ]
    table(("", "", ""), rows, left=3)
    print_segments(result.segments, result.weak_segments, widths=True)


def print_choices(result: IntervalEvaluation) -> None:
    table(
        ("δ", "Coverage", "Width", "Missed above", "Missed below"),
        (
            (
                f"{e.delta:g}",
                figure(e.coverage),
                amount(e.width),
                f"{e.missed_above:.1%}",
                f"{e.missed_below:.1%}",
            )
            for e in result.choices
        ),
    )
