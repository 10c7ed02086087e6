"""The settings that belong to one command or another, and not to a service."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.settings.base import DURATION, Settings

Count = Annotated[int, Meta(ge=0)]
Port = Annotated[int, Meta(ge=1, le=65_533)]
WebhookFormat = Literal["json", "teams", "google-chat"]


class StoreAt(Settings, frozen=True):
    """Model store"""

    store: Annotated[str, Meta(min_length=1, description="A folder, or an fsspec URL such as s3://bucket/x.")]


class OptionalStore(Settings, frozen=True):
    """Model store"""

    store: Annotated[str | None, Meta(description="The model store: a folder, or an fsspec URL.")] = None


class Version(Settings, frozen=True):
    """Model store"""

    model: Annotated[str | None, Meta(description="A version, or its number. Default: the live model.")] = (
        None
    )


class Pinning(Settings, frozen=True):
    """Model store"""

    pin: Annotated[bool, Meta(description="Keep the recalibrator from replacing it.")] = True


class Staging(Settings, frozen=True):
    """Model store"""

    stage: Annotated[bool, Meta(description="Store the model, and leave the live one alone.")] = False


class Reason(Settings, frozen=True):
    """Model store"""

    reason: Annotated[
        Annotated[str, Meta(max_length=1000)] | None,
        Meta(description="Why, in your own words, for the history."),
    ] = None


class Canary(Settings, frozen=True):
    """Model store"""

    share: Annotated[float, Meta(gt=0, le=1, description="The share of events that the canary answers.")] = (
        0.05
    )


class OwnTeacher(Settings, frozen=True):
    """Training"""

    calibration: Annotated[
        str | None,
        Meta(description="A file of labelled rows that the teacher has never seen, to calibrate on."),
    ] = None
    classes: Annotated[
        str | None, Meta(description="A fitted teacher's classes in the order of its outputs, as A,B,C.")
    ] = None
    trust_pickle: Annotated[
        bool, Meta(description="Open a --teacher file that is a pickle, which can run any code.")
    ] = False
    probabilities: Annotated[
        str | None,
        Meta(
            description="The teacher is logged: column PREFIX + CLASS holds its probability for each class."
        ),
    ] = None


class Logged(Settings, frozen=True):
    """Columns"""

    probabilities: Annotated[
        str,
        Meta(min_length=1, description="Column PREFIX + CLASS holds the probability logged for each class."),
    ]


class AsJson(Settings, frozen=True):
    """Results"""

    json: Annotated[bool, Meta(description="Print the result as JSON.")] = False


class Report(Settings, frozen=True):
    """Results"""

    report: Annotated[str | None, Meta(description="Write a self-contained HTML page to this file.")] = None


class OutputFile(Settings, frozen=True):
    """Results"""

    output: Annotated[
        str | None, Meta(description="Write the predictions to this file: JSON Lines, .csv or .parquet.")
    ] = None


class LabelDelay(Settings, frozen=True):
    """The stream"""

    label_delay: Annotated[Count, Meta(description="How many events late each label comes.")] = 100


class Replaying(LabelDelay, frozen=True):
    """The stream"""

    warmup: Annotated[int, Meta(ge=1, description="How many rows the first model is trained on.")] = 2000
    train_delay: Annotated[Count, Meta(description="How many events pass while a repair is made.")] = 200
    event_time: Annotated[
        str | None, Meta(description="The column of event times. Default: one event a second.")
    ] = None
    label_time: Annotated[
        str | None, Meta(description="The column of times at which labels came; empty if one never did.")
    ] = None


class Sending(LabelDelay, frozen=True):
    """The stream"""

    rate: Annotated[float, Meta(ge=0, description="Events a second; 0 is as fast as possible.")] = 0.0


class Demo(Settings, frozen=True):
    """Demo"""

    save: Annotated[
        str | None,
        Meta(description="Only write the demo's data to this folder, as train.csv and stream.csv."),
    ] = None
    dashboard: Annotated[bool, Meta(description="Also serve the live dashboard, until Ctrl-C.")] = False
    http_port: Annotated[Port | None, Meta(description="The dashboard's port. Default: a free one.")] = None


class Process(Settings, frozen=True):
    """Process"""

    http_port: Annotated[
        Port | None,
        Meta(description="Serve health, readiness and metrics on this port, and the monitor's dashboard."),
    ] = None
    http_host: Annotated[str, Meta(description="The address to serve them on.")] = "127.0.0.1"
    log_format: Annotated[Literal["text", "json"], Meta(description="How each log line is written.")] = "text"
    webhook_url_file: Annotated[
        str | None, Meta(description="A file with a URL to post alerts to. Or set STREAM_CP_WEBHOOK_URL.")
    ] = None
    webhook_format: Annotated[
        WebhookFormat, Meta(description="What to post: the alert's fields, or a card for that chat service.")
    ] = "json"


class Serving(Settings, frozen=True):
    """Process"""

    http_port: Annotated[Port, Meta(description="The port of every route.")] = 8000
    http_token_file: Annotated[
        str | None,
        Meta(description="A file with a token that requests must bear. Or set STREAM_CP_HTTP_TOKEN."),
    ] = None


class MonitorState(Settings, frozen=True):
    """Process"""

    state: Annotated[str, Meta(description="The folder of the monitor's state and history.")] = ".stream-cp"


class Staleness(Settings, frozen=True):
    """Health"""

    stale_after: Annotated[
        Annotated[float, Meta(ge=1)] | None,
        Meta(
            description="How long events, answers or labels may stop before it is a problem. "
            "Default: learnt from the stream.",
            extra=DURATION,
        ),
    ] = None
