"""A simulated classifier behind a real calibration and a real `Watch`, with labels that come late."""

from collections import deque

import numpy as np

from stream_cp.maths.conformal import P_UNITS, round_up
from stream_cp.maths.scores import SCORE_LIMIT, Score
from stream_cp.maths.tracking import tracked_p_values
from stream_cp.messages.internal import Observations, Outcomes, Source
from stream_cp.model.schema import Feature, Schema
from stream_cp.model.calibration import Calibration
from stream_cp.services.monitor.watch import Watch
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.tracking import Tracking
from stream_cp.model.bundle import Manifest

SCHEMA = Schema((*(Feature(name, "number") for name in "abcd"), Feature("colour", "category")))
COLOURS = np.array(["red", "green", "blue", None], dtype=object)


class Simulation:
    """Classes differ in how often they come and in how hard they are, as real ones do."""

    def __init__(self, seed, classes=2, *, rows=1000, prior=None, mondrian=False, policy=None, settings=None):
        self.rng = np.random.default_rng(seed)
        self.prior = self.rng.dirichlet(np.full(classes, 10.0)) if prior is None else np.array(prior)
        self.signal = (1.0 + 0.6 * np.log(classes)) * self.rng.uniform(0.8, 1.2, classes)
        self.names = np.array([f"c{index}" for index in range(classes)] + ["new"], dtype=object)
        self.policy, self.settings = policy or Policy(), settings or Tracking()
        self.deltas = np.array([self.policy.class_delta.get(n, self.policy.delta) for n in self.names[:-1]])
        scores, truth = self.draw(rows)
        self.calibration = Calibration.fit(scores[np.arange(rows), truth], truth, classes, mondrian=mondrian, slack=0)
        self.manifest = Manifest(
            recipe=Recipe(),
            policy=self.policy,
            format=1,
            version="1-00000000",
            created=0,
            classes=tuple(self.names[:-1]),
            schema=SCHEMA,
            score=Score(),
            calibration=self.calibration.id,
            checksums={},
        )
        self.watch = Watch(self.manifest, self.calibration, self.settings)
        self.thresholds, self.late = None, deque()
        self.alarms, self.labels = [], 0
        """Each alarm, with the number of labels learnt when it was raised."""

    def draw(self, count, *, signal=1.0, flipped=0.0, unknown=0.0):
        classes = len(self.prior)
        truth = self.rng.choice(classes, count, p=self.prior)
        logits = self.rng.standard_normal((count, classes), np.float32)
        logits[np.arange(count), truth] += (signal * self.signal)[truth]
        odds = np.exp(self.signal.mean() * logits)
        other = (truth + self.rng.integers(1, classes, count)) % classes
        truth = np.where(self.rng.random(count) < flipped, other, truth)
        truth[self.rng.random(count) < unknown] = -1
        return Score().of_classes(odds / odds.sum(axis=1, keepdims=True)), truth

    def run(self, count, *, batch=100, delay=100, moved=0.0, **drift):
        """Scores `count` events and learns from those that are `delay` old. Returns the events' outcomes."""
        scored = []
        for _ in range(count // batch):
            observations, outcomes = self.score(*self.draw(batch, **drift), moved)
            self.alarms += [(self.labels, alarm) for alarm in self.watch.observe(observations)]
            scored.append(outcomes)
            self.late.append(outcomes)
            while (len(self.late) - 1) * batch >= delay:
                self.learn(self.late.popleft())
            self.thresholds = self.watch.thresholds()
        return Outcomes.concatenate(scored)

    def learn(self, outcomes):
        self.labels += len(outcomes)
        self.alarms += [(self.labels, alarm) for alarm in self.watch.learn(outcomes)]

    def score(self, scores, truth, moved=0.0):
        count, tracked = len(truth), self.thresholds
        calibrated = self.calibration.p_values(scores)
        p = round_up(tracked_p_values(scores, tracked.levels, tracked.scores)) if tracked else calibrated
        sets, known, true = p > self.deltas, truth >= 0, (np.arange(count), truth)
        calibrated, p = ((values * P_UNITS).round().astype(np.int32) for values in (calibrated, p))
        revision = tracked.revision if tracked else 0
        shared = {
            "ids": np.full(count, "e", dtype=object),
            "source": Source(
                self.manifest.version, self.calibration.id, revision, self.manifest.classes, self.policy
            ),
            "times": np.zeros(count),
            "numbers": self.rng.standard_normal((count, 4)) + np.array([0, 0, moved, 0]),
            "categories": self.rng.choice(COLOURS, (count, 1)),
        }
        top, no = scores.argmin(axis=1), np.zeros(count, bool)
        observations = Observations(
            **shared, share=1.0, scores=scores, calibrated=calibrated, p=p, top=top, decision=top, audited=no
        )
        covered, size = sets[true] & known, sets.sum(axis=1)
        return observations, Outcomes(
            **shared,
            labels=self.names[truth],
            truth=truth,
            score=np.where(known, scores[true], SCORE_LIMIT),
            calibrated=calibrated[true] * known,
            p=p[true] * known,
            raw_covered=covered,
            raw_size=size,
            covered=covered,
            size=size,
            reviewed=no,
            cost=np.zeros(count),
        )


def labels_to_alarm(seed, classes, coverage, rows=1000, calm=10_000):
    """How many labels pass before an alarm, once flipped labels take the calibration's coverage from .90 to this."""
    simulation = Simulation(seed, classes, rows=rows)
    for _ in range(calm // 500):
        simulation.learn(simulation.score(*simulation.draw(500))[1])
    before, after = (
        (simulation.score(*simulation.draw(5000, flipped=share))[1].calibrated > 0.1 * P_UNITS).mean()
        for share in (0, 1)
    )
    flipped, began = (0.9 - coverage) / (before - after), simulation.labels
    simulation.alarms.clear()
    while not simulation.alarms and simulation.labels < began + 5000:
        simulation.learn(simulation.score(*simulation.draw(5, flipped=flipped))[1])
    return simulation.labels - began
