"""The page that `replay --report` writes."""

from pathlib import Path

import numpy as np

from stream_cp.reports.charts import picture
from stream_cp.reports.page import write_page
from stream_cp.reports.replay_charts import Rolling, draw_timeline
from stream_cp.reports.replay_summary import WINDOW, summarise
from stream_cp.settings.commands import Replaying
from stream_cp.simulation.replay import Replay


def write_replay(path: Path, replay: Replay, settings: Replaying, *, data: str) -> None:
    write_page(
        path,
        "replay.html",
        data=data,
        widths=replay.stream.schema.regression,
        settings=settings,
        summary=summarise(replay),
        labelled=np.count_nonzero(~np.isnan(replay.trace.covered)),
        block=WINDOW,
        window=Rolling(replay).window,
        emitted=picture(lambda figure: draw_timeline(figure, replay, raw=False)),
        raw=picture(lambda figure: draw_timeline(figure, replay, raw=True)),
        alerts=[(at, alert) for at, alert in replay.alerts if alert.severity == "warning"],
        news=[(at, alert) for at, alert in replay.alerts if alert.severity == "info"],
    )
