"""The topics that each service needs, as they should be created."""

from stream_cp.settings.labels import DAY
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import Topic, Transport

_JOBS = {
    "scorer": ("events", "predictions", "dead_letters", "alerts", "observations", "control"),
    "caller": ("alerts", "observations", "control", "labels"),
    "own scorer": ("predictions",),
    "monitor": ("labels", "dead_letters", "alerts", "observations", "examples", "control"),
    "recalibrator": ("alerts", "examples", "control"),
    "dead letters": ("dead_letters",),
    "feed": ("events", "labels"),
}


def retention(horizon: float) -> float:
    """Long enough for a monitor that lost its disk to rebuild the whole join."""
    return horizon + DAY


def ensure_topics(transport: Transport, pipeline: Pipeline, *services: str) -> None:
    transport.ensure_topics(needed_topics(pipeline, *services), create=pipeline.create_topics)


def needed_topics(pipeline: Pipeline, *services: str) -> list[Topic]:
    names = pipeline.topics
    special = {
        **{
            job: Topic(getattr(names, job), pipeline.partitions)
            for job in ("events", "predictions", "labels")
        },
        # One partition keeps these in order, and they come packed, so that one is enough.
        "observations": Topic(names.observations, retention=retention(DAY)),
        "examples": Topic(names.examples, retention=retention(DAY)),
        "control": Topic(names.control, compacted=True),
    }
    jobs = dict.fromkeys(job for service in services for job in _JOBS[service])
    return list(dict.fromkeys(special.get(job) or Topic(getattr(names, job)) for job in jobs))
