"""Every tuning value of the loop, with the reason for it.

Users do not set these. `benchmarks/ablation` changes them to measure what each mechanism is worth, and
docs/ablation.md has the result. Counts are of labels unless they say otherwise.
"""

from msgspec import Struct


class ClassOffsetParameters(Struct, frozen=True):
    latest_events: int = 50
    """The memory of the latest events, and of the last labels. From 25 to 100, the results are much the same."""
    labelled_events: int = 1000
    """The memory of the labelled events, against which a swing is measured."""
    prior_events: float = 3.0
    """Added to each class's count, so that a rare class gives no large signal."""
    weight_labels: int = 8000
    """The memory of the regression that weighs the signals."""
    ridge: float = 30.0
    """Before any label, each weight is taken to be zero, with a variance of one over this."""
    weight_errors: float = 3.0
    """The standard errors by which a weight must differ from zero before it moves any threshold."""
    most_offset: float = 2.0
    """The most log-odds by which a class's thresholds are moved. It keeps the debt in charge of coverage."""


class NoveltyParameters(Struct, frozen=True):
    latest_events: int = 64
    """The memory of the latest events. It shows a move of .4 standard deviations."""
    labelled_events: int = 250
    """The memory of the events whose labels have come. It is a round, which is how soon a refresh learns them."""
    usual_events: int = 8000
    """The memory of the usual distance. A change that lasts for about .7 of this becomes usual, labelled or not."""
    usual_multiple: float = 2.5
    """The floor begins at this multiple of the median distance, and has its full strength at e times as far."""
    chance: float = 1e-6
    """It also begins no nearer than a steady stream gets in this share of its batches."""
    score_errors: float = 3.0
    """The standard errors by which the mean of some class's score, or of the best score, must have moved too."""
    late_labels: int = 500
    """With a shorter feedback delay than this, the strength shrinks in proportion."""


class TrackerParameters(Struct, frozen=True):
    shortest_window: int = 128
    """The fewest recent scores that can move a threshold. At δ = .1 they hold about 13 misses."""
    longest_window: int = 4096
    """The most recent scores that are kept for a group. They fix a miss rate of .1 to within .005."""
    window_errors: float = 1.5
    """The standard errors by which a window's miss rate may differ from the level before the estimate moves."""
    window_to_delay: float = 0.5
    """A window shorter than this share of the feedback delay is ignored: what it shows is already over."""
    debt_scale: float = 200
    """The excess misses that move a threshold by one unit of log-odds.

    At δ = .1 a debt is then repaid over 200 / (.1 × .9), or about 2,000, labels.
    """
    regression_debt_scale: float = 80
    """The same for intervals. Their misses come in long runs, and at 200 a real stream fell a point short."""
    round_trips: float = 2
    """A debt is never repaid over fewer than this many feedback delays. Faster than 2/π, it would oscillate."""
    most_credit: float = 0.3
    """The most log-odds by which past over-coverage may lower a threshold. At δ = .1 that aims for .87."""
    run_labels: int = 128
    """The memory of the latest misses. When the feedback delay is longer, the boost shrinks in proportion."""
    run_errors: float = 1.0
    """The standard errors by which their rate must pass a level before its threshold gets a boost."""
    boost: float = 1.3
    """The log-odds by which a threshold rises, for each unit by which the log-odds of that rate are too high."""
    least_move: float = 0.05
    """While no label comes, thresholds are published again only if one has moved by this much."""
    delay_quantile: float = 0.8
    """The feedback delay is this quantile of the recent ones.

    It is high enough to reach the end of a burst of labels, and up to a fifth of the labels cannot raise it.
    """
    delay_memory: int = 2000
    """The labels that delays are remembered for, or two feedback delays if those are longer."""
    floor_events: int = 256
    """The latest events, labelled or not, whose empty sets set a floor under each threshold."""
    floor_errors: float = 2.5
    """The standard errors by which the share of empty sets must pass a level. Chance does so 1% of the time."""
    most_classes: int = 50
    """With more classes, the latest events are too few for offsets, and the floor for novelty costs too much."""
    class_offsets: ClassOffsetParameters = ClassOffsetParameters()
    novelty: NoveltyParameters = NoveltyParameters()


class SegmentParameters(Struct, frozen=True):
    gain: float = 0.08
    """The log-odds by which one miss too many raises its segment's offset at once."""
    settling: float = 0.25
    """How fast that becomes the offset's settled part, as a share of the rate at which the debt itself falls."""
    round_trips: float = 2
    """As for the whole, a debt is never repaid over fewer than this many feedback delays."""
    most_credit: float = 0.5
    """The most log-odds by which past over-coverage may lower an offset at once."""
    share_memory: int = 1000
    """The labels over which a segment's share of them is measured."""
    bounds: tuple[float, float] = (-4.0, 12.0)
    """The upper bound brings the smallest p-value that is ever served up to δ."""


class DetectorParameters(Struct, frozen=True):
    calibration_risk: float = 0.01
    """The share of calibrations that are so unlucky in their rows that they raise an alarm without any drift."""
    level_fractions: tuple[float, ...] = (1, 1 / 2, 1 / 4, 1 / 10, 1 / 30)
    """Misses are counted at these fractions of δ, as a confident error is stronger evidence than a near miss."""
    miss_odds: tuple[float, ...] = (1.3, 2.5)
    """The coverage test bets that the odds of a miss have grown by each of these: from .90 to .87, and to .78."""
    miss_powers: tuple[float, ...] = (0.0, 0.4, 0.8)
    """A miss at a fraction f of δ multiplies the bet by f to the minus this, as in Vovk's power martingale."""
    class_odds: tuple[float, ...] = (1.6, 3.0, 10.0)
    """The same bets for one class. They are larger, since a class has fewer labels to show a fall with."""
    segment_ratio: float = 1.5
    segment_errors: float = 2.0
    """A segment is named only if it is missed that many times as often as other events, by so many standard errors."""
    reference_labels: int = 500
    """The first labels of a calibration, or of a class, which show what is usual for it to within about .013."""
    class_tolerance: float = 2.0
    """Without Mondrian, a class's odds of a miss may grow by this much, as refreshes trade one class for another."""
    size_tolerance: tuple[float, float] = (0.2, 1.75)
    """Sets may grow by the first of these, and the classes beyond the top one by a factor of the second.

    Sizes follow the tracked threshold, which wanders even without drift, and that weighs more on larger sets.
    """
    size_stakes: tuple[float, ...] = (0.05, 0.2)
    """The shares of its capital that the test on set sizes bets: one for a slight growth, one for a large."""
    new_class_labels: int = 10
    """An unknown label that comes this often names a class, and is no typing error."""
    history: int = 4096
    """The outcomes that are remembered to say when a change began. It is several times the longest alarm delay."""
    alarm_lifetime: int = 5000
    """An alarm lapses once its detector has been silent this long, or four times as long as it last took to fire."""


class GateParameters(Struct, frozen=True):
    levels: tuple[float, ...] = (0.5, 1.0, 1.5)
    """Sizes are averaged over these multiples of δ. At δ alone, two models that err less often than δ would tie."""
    resamples: int = 24
    """Bootstrap samples. They give the standard error to within 15%, which is enough for the bounds below."""
    least_gain: float = 0.01
    """Sets must be smaller by this share. A smaller gain is not worth a new version."""
    errors: float = 1.5
    """The standard errors by which a retrained model must win. It is asked once, and only after an alarm."""
    repeated_errors: float = 2.5
    """The same for a refresh, which is asked after every round of labels, and so has more chances to be lucky."""
    worse_errors: float = 3.0
    worse_share: float = 0.1
    """A model is clearly worse, overall or for a class, if it loses by this share and `worse_errors` on top."""
    failed_class: float = 3.0
    """A class is harmed only if it is missed this many times as often as its δ allows."""
    given_up_class: float = 0.5
    """A class counts as given up if it is missed more often than this, that is, more often than it is covered."""


class ComparisonParameters(Struct, frozen=True):
    risk: float = 0.01
    """The chance that one of a trial's intervals ever leaves out the truth. A verdict rests on three of them."""
    least_gain: float = 0.01
    """A difference counts if it is over this share of the set size, or this much coverage."""
    coverage_margin: float = 0.02
    """A model breaks its promise if it covers less by this much. One calibration is often off by about half of it."""
    round_misses: float = 15
    shortest_round: int = 150
    first_round: int = 500
    """A first round is long enough for δ to allow `round_misses` misses, but within these two bounds."""
    round_growth: float = 1 / 8
    round_cells: int = 50_000
    """A later round is that share of all the outcomes so far, but holds no more than this many scores."""
    fewest_rounds: int = 3
    """A trial has no verdict before the spread between its rounds can be seen."""
    fewest_failures: int = 100
    failed_share: float = 0.01
    """A candidate is worse if it could not score so many events, and they are at least this share."""


class RefreshParameters(Struct, frozen=True):
    record_rounds: int = 8
    """The rounds over which a learner is compared with the live model. 2,000 labels show a gain of about 2%."""
    spans: tuple[int, ...] = (8, 3, 1)
    """A win may be over any of these numbers of rounds: all of them for a slow change, the last for a sudden one."""
    follow_up_rounds: int = 16
    """The rounds that go live after a win without one of their own. Under slow drift a win can take two records."""
    check_rounds: int = 2
    """The latest rounds, on which the weights that would go live are checked for harm."""
    large_gain: float = 0.15
    """Sets smaller by this share show that the stream has changed sharply. Slow drift gives a few per cent."""
    fast_rounds: int = 4
    """For this long after a large gain, rounds are half as long, as each label then teaches much."""
    restart_rounds: float = 0.8
    """The rows that training from scratch needs. It is under one round, so that it can follow an alarm at once."""
    trial_rounds: int = 4
    """The rounds that a learner trained from scratch gets to overtake the present one."""
    absent_share: float = 0.2
    """A class is absent since an onset if it has under this share of the rows that its earlier rate would give."""
    absent_rows: int = 50
    """The earlier rows of an absent class that a learner keeps, so that it knows the class if it returns."""
    calibration_rounds: tuple[tuple[int, int], tuple[int, int]] = ((1, 2), (3, 4))
    """The fewest and the most rounds of its record that a new learner is calibrated on; then the same under Mondrian.

    Older rounds were scored by weaker weights. Under Mondrian, three rounds hold about 24 rows of the rarest class.
    """


class RepairParameters(Struct, frozen=True):
    round_labels: int = 250
    """The labels in a round, which is the time between two refreshes and the unit of the waits below."""
    rare_class_labels: int = 8
    """Under Mondrian a round is stretched until it holds about this many labels of the rarest class."""
    look_labels: int = 50
    look_seconds: float = 60.0
    """The policy looks for work after whichever of these two comes first. Each look reads the live pointer."""
    calibration_rows: int = 100
    """The fewest labels since the onset for a new calibration. They fix its coverage to within about .03."""
    class_rows: int = 20
    """A class with fewer recent rows than this takes earlier ones too, so that a repair does not forget it."""
    other_misses: float = 1.5
    """When a new class appears, the known ones are recalibrated only if they have this many times their misses."""
    slack_evidence: float = 50
    """The misses that δ must allow before too few of them mean anything. Half of 50 is 3.5 standard errors away."""
    slack_rounds: int = 8
    slack_misses: float = 0.5
    """A calibration is replaced if it had under this share of the allowed misses over `slack_rounds`.

    It was made in worse times, and would hide the next drift from the detectors.
    """
    usual_rounds: int = 4
    """The rounds before an onset that show how large sets usually are."""
    retrain_rounds: int = 4
    """The rounds after an onset before the first retraining: two to fit on, one to judge, one to calibrate."""
    held_out_rounds: int = 8
    """The most rounds that judge a retrained model, and that calibrate it. More would only make it staler."""
    restored_size: float = 1.1
    """Sets within this multiple of their usual size need no more repair."""
    fit_rows: int = 20_000
    distil_rows: int = 4000
    """The most rows that a teacher is refitted on, and that a student is distilled on. They bound the time taken."""
    rollback_rounds: tuple[int, ...] = (2, 8)
    """A new model is compared with the one before after these rounds: soon for a large loss, later for a small."""
    approval_wait: tuple[int, float] = (2000, 600.0)
    """The labels and the seconds that a person gets to answer a proposal, before another is made."""
    failure_wait: tuple[int, float] = (500, 10.0)
    """The labels and the seconds to wait after a failure. They double each time, up to `failure_doublings` times."""
    failure_doublings: int = 5
    refresh_alert_seconds: float = 3600.0
    """Refreshes can come every few seconds, so those that keep the calibration are announced only this often."""


class Parameters(Struct, frozen=True):
    tracker: TrackerParameters = TrackerParameters()
    segments: SegmentParameters = SegmentParameters()
    detectors: DetectorParameters = DetectorParameters()
    gate: GateParameters = GateParameters()
    comparison: ComparisonParameters = ComparisonParameters()
    refresh: RefreshParameters = RefreshParameters()
    repair: RepairParameters = RepairParameters()
