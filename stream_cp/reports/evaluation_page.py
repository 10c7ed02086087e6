"""The page that `evaluate --report` writes."""

from pathlib import Path

from stream_cp.reports import evaluation_charts as charts
from stream_cp.reports.charts import picture
from stream_cp.reports.evaluation import Evaluation, Trial
from stream_cp.reports.page import write_page


def write_evaluation(path: Path, trial: Trial, result: Evaluation, *, model: str, data: str) -> None:
    curves = charts.curves(trial)
    pictures = {
        "validation": picture(lambda figure: charts.draw_validation(figure, curves, result.delta)),
        "sizes": picture(lambda figure: charts.draw_sizes(figure, curves, result.delta)),
    }
    if result.by_class:
        pictures["classes"] = picture(lambda figure: charts.draw_classes(figure, result))
        pictures["scores"] = picture(lambda figure: charts.draw_scores(figure, trial))
    write_page(
        path,
        "evaluation.html",
        model=model,
        data=data,
        result=result,
        pictures=pictures,
        classes=len(trial.model.classes),
        mondrian=trial.model.calibration.mondrian,
        own_deltas=bool(trial.decider.policy.class_delta),
        short_classes=sum(map(charts.falls_short, result.by_class.values())),
        most_classes=charts.MOST_CLASSES,
    )
