"""Each mechanism, and how to turn it off."""

import math
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import msgspec

from benchmarks.ablation.credal import credal_labels
from benchmarks.ablation.peers import QuantileTracker, with_adwin
from stream_cp.adapt import detectors, feedback, selective_labels, stuck_labels
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.repair import refresh, repairer
from stream_cp.join import join
from stream_cp.settings.repair import Repair
from stream_cp.settings.tracking import Tracking
from stream_cp.simulation.loop import LoopSettings
from stream_cp.training import fine_tune


@dataclass(frozen=True)
class Variant:
    """`parameters` go by names such as "tracker.most_credit", and each patch is an owner, a name and a value."""

    parameters: dict = field(default_factory=dict)
    patches: tuple = ()
    settings: dict = field(default_factory=dict)
    acts_on: tuple | None = None
    """The only streams on which the mechanism can act, if it cannot on all."""

    @contextmanager
    def applied(self):
        """Gives the loop's settings."""
        parameters = Parameters()
        for name, value in self.parameters.items():
            parameters = _with(parameters, name, value)
        with ExitStack() as stack:
            for owner, name, new in self.patches:
                stack.enter_context(patch.object(owner, name, new))
            yield LoopSettings(parameters=parameters, **self.settings)


def _with(struct, name, value):
    field, _, inner = name.partition(".")
    new = _with(getattr(struct, field), inner, value) if inner else value
    return msgspec.structs.replace(struct, **{field: new})


def _restart_only(*, after_alarm):
    restart = refresh.RefreshTrial._restart

    def only(trial, context):
        if not after_alarm:
            trial.onset = None
        if not after_alarm or trial.onset is not None:
            restart(trial, context)

    return ((refresh.RefreshTrial, "_restart", only),)


WHOLE = Variant()
CREDAL = Variant(patches=credal_labels())
NO_REPAIR, NO_REFRESH = (
    {"repair": Repair(**given)} for given in ({"max_repair": "none"}, {"refresh": False})
)
_NO_TIGHTENING = Variant({"repair.slack_evidence": math.inf})

MECHANISMS = {
    "Tracking, and so refresh": Variant(settings={"tracking": Tracking(track=False)}),
    "The estimate from recent scores": Variant({"tracker.window_errors": 1e6}),
    "The debt of misses": Variant({"tracker.debt_scale": 1e12}),
    "Slower tracking under a long delay": Variant(
        {"tracker.round_trips": 0, "tracker.window_to_delay": 0},
        acts_on=("late", "bursty"),
    ),
    "All of these, for published quantile tracking": Variant(
        patches=((feedback, "Tracker", QuantileTracker),)
    ),
    "Recalibration after an alarm": Variant(patches=((repairer, "recalibrate", lambda *_: None),)),
    "Refresh": Variant(settings=NO_REFRESH),
    "Follow-up rounds": Variant({"refresh.follow_up_rounds": 0}),
    "Short rounds and spans, for a sudden change": Variant({"refresh.fast_rounds": 0, "refresh.spans": (8,)}),
    "Input noise and label smoothing": Variant(
        patches=(
            (fine_tune, "_OF_CLASSES", fine_tune._OF_CLASSES._replace(noise=0.0)),
            (fine_tune, "_SMOOTHING", 0.0),
        )
    ),
    "The shorter of two memories": Variant(patches=((fine_tune, "_MEAN_AGES", fine_tune._MEAN_AGES[1:]),)),
    "A new learner after an alarm": Variant(patches=_restart_only(after_alarm=False)),
    "A new learner now and then": Variant(patches=_restart_only(after_alarm=True)),
}
BAD_HOURS = {
    "The boost for a run of misses": Variant({"tracker.boost": 0}, acts_on=("weather", "insects", "bank")),
    "Class offsets": Variant({"tracker.class_offsets.most_offset": 0}, acts_on=("electricity", "insects")),
    "The floor for novelty": Variant(
        {"tracker.novelty.usual_multiple": 1e12}, acts_on=("late insects", "late")
    ),
    "Earlier rows of an absent class": Variant(
        {"refresh.absent_rows": 0}, acts_on=("insects", "late insects")
    ),
}
"""These mechanisms act in a few stretches of a stream, so they are shown stream by stream."""


@dataclass(frozen=True)
class Guard:
    """A mechanism that is judged on the one stream that it is for. Both runs have the same `settings`."""

    stream: str
    figure: str
    without: Variant
    settings: dict = field(default_factory=dict)

    @property
    def variants(self):
        return Variant(settings=self.settings), replace(
            self.without, settings=self.without.settings or self.settings
        )


_LATE, _SIZE = "coverage of the last 3,000", "set size after the change"
_TRUSTED = (selective_labels.SelectiveLabels, "trusted", property(lambda _: True))
GUARDS = {
    "The feedback delay as a quantile, not a maximum": Guard(
        "straggler", _LATE, Variant({"tracker.delay_quantile": 1.0, "tracker.delay_memory": 10**6}), NO_REPAIR
    ),
    "The limit on a learnt maturity": Guard(
        "stragglers", _LATE, Variant(patches=((join, "_OUTLIER_RATIO", math.inf),))
    ),
    "The limit on credit": Guard("tied", _LATE, Variant({"tracker.most_credit": 1e6}), NO_REPAIR),
    "The floor from empty sets": Guard("fainter", "worst window", Variant({"tracker.floor_errors": 1e6})),
    "The pause for stuck labels": Guard(
        "stuck", _LATE, Variant(patches=((stuck_labels, "_OVERDUE", math.inf),))
    ),
    "The pause for selective labels": Guard("selective", _SIZE, Variant(patches=(_TRUSTED,))),
    "Replacing a cautious calibration": Guard("twice", "events to the second alarm", _NO_TIGHTENING),
    "Retraining, when refresh is off": Guard(
        "abrupt", _SIZE, Variant(settings={"repair": Repair(refresh=False, repair_budget=0)}), NO_REFRESH
    ),
    "Rollback, when refresh is off": Guard(
        "returning", _SIZE, Variant({"repair.rollback_rounds": ()}), NO_REFRESH
    ),
    "Longer rounds for a rare class": Guard("fraud", _SIZE, Variant({"repair.rare_class_labels": 0})),
    "Drawing a rare class more often": Guard(
        "fraud",
        _SIZE,
        Variant(
            patches=(
                (refresh, "RecentRows", lambda data, labels, _: fine_tune.RecentRows(data, labels, False)),
            )
        ),
    ),
}

_COVERAGE = detectors.CoverageDetector
DETECTORS = {
    "The coverage detector": WHOLE,
    "Betting on misses at δ alone": Variant({"detectors.miss_powers": (0.0,)}),
    "Not learning from a calibration's own outcomes": Variant(
        patches=((_COVERAGE, "_worst_rates", lambda _, baseline: baseline.worst_by_level),)
    ),
    "ADWIN in its place": Variant(patches=((_COVERAGE, "update", with_adwin(alone=True)),)),
    "ADWIN beside it": Variant(patches=((_COVERAGE, "update", with_adwin(alone=False)),)),
}
