"""A simulated classifier behind a real calibration and the real tracker and detectors, with labels that come late."""

from collections import deque
from dataclasses import replace

import numpy as np

from stream_cp.adapt.classification import Classification
from stream_cp.adapt.feedback import Feedback, FeedbackState
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.task import ModelInfo
from stream_cp.maths.conformal import P_UNITS, round_up
from stream_cp.maths.scores import SCORE_LIMIT, Score
from stream_cp.maths.tracking import tracked_p_values
from stream_cp.model.calibration import Calibration
from stream_cp.model.columns import pack, unpack
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.model.schema import Feature, Schema
from stream_cp.settings.policy import Policy
from stream_cp.settings.tracking import Tracking

SCHEMA = Schema((*(Feature(name, "number") for name in "abcd"), Feature("colour", "category")))
COLOURS = np.array(["red", "green", "blue", None], dtype=object)


class Simulation:
    """Classes differ in how often they come and in how hard they are, as real ones do."""

    def __init__(
        self,
        seed,
        classes=2,
        *,
        rows=1000,
        prior=None,
        mondrian=False,
        policy=None,
        settings=None,
        parameters=Parameters(),
    ):
        self.rng = np.random.default_rng(seed)
        self.prior = self.rng.dirichlet(np.full(classes, 10.0)) if prior is None else np.array(prior)
        self.signal = (1.0 + 0.6 * np.log(classes)) * self.rng.uniform(0.8, 1.2, classes)
        self.names = np.array([f"c{index}" for index in range(classes)] + ["new"], dtype=object)
        self.policy, self.settings = policy or Policy(), settings or Tracking()
        self.deltas = np.array([self.policy.class_delta.get(n, self.policy.delta) for n in self.names[:-1]])
        scores, truth = self.draw(rows)
        self.calibration = Calibration.fit(
            scores[np.arange(rows), truth], truth, classes, mondrian=mondrian, slack=0
        )
        self.classes, self.state, self.parameters = tuple(self.names[:-1]), FeedbackState(), parameters
        self.restart()
        self.thresholds, self.late = None, deque()
        self.alarms, self.labels = [], 0
        """Each alarm, with the number of labels learnt when it was raised."""

    def restart(self):
        """Goes on from what saving and loading leave of the state."""
        self.state = unpack(pack(self.state), FeedbackState)
        self.feedback = Feedback(self.state, self.find_model, self.settings, self.parameters)

    def find_model(self, calibration, versions):
        return ModelInfo(
            self.classes, SCHEMA, replace(self.calibration, id=calibration), frozen_teacher=False
        )

    def source(self, revision=0):
        return Source("1-00000000", self.calibration.id, revision, self.classes, self.policy)

    @property
    def standing(self):
        return self.feedback.alarms(self.source())

    def publish(self):
        own = (each for each in self.feedback.thresholds() if each.calibration == self.calibration.id)
        self.thresholds = next(own, None)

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
            self.alarms += [(self.labels, alarm) for alarm in self.feedback.observe(observations)]
            scored.append(outcomes)
            self.late.append(outcomes)
            while (len(self.late) - 1) * batch >= delay:
                self.learn(self.late.popleft())
            self.publish()
        return Outcomes.concatenate(scored)

    def learn(self, outcomes):
        self.labels += len(outcomes)
        self.alarms += [
            (self.labels, alarm) for alarm in self.feedback.learn(outcomes, Classification(outcomes.source))
        ]

    def score(self, scores, truth, moved=0.0):
        count, tracked = len(truth), self.thresholds
        calibrated = self.calibration.p_values(scores)
        p = round_up(tracked_p_values(scores, tracked.levels, tracked.scores)) if tracked else calibrated
        sets, known, true = p > self.deltas, truth >= 0, (np.arange(count), truth)
        calibrated, p = ((values * P_UNITS).round().astype(np.int32) for values in (calibrated, p))
        revision = tracked.revision if tracked else 0
        shared = {
            "ids": np.full(count, "e", dtype=object),
            "source": self.source(revision),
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


def labels_to_alarm(
    seed, classes, coverage, rows=1000, calm=10_000, drift="flipped", parameters=Parameters()
):
    """How many labels pass before an alarm, once a drift takes the calibration's coverage from .90 to this.

    The drift is in the labels (`flipped`), or in how well the features tell the classes apart (`signal`).
    """
    simulation = Simulation(seed, classes, rows=rows, parameters=parameters)
    for _ in range(calm // 500):
        simulation.learn(simulation.score(*simulation.draw(500))[1])
    amounts = np.linspace(0, 0.5, 6) if drift == "flipped" else np.linspace(1, 0.5, 6)
    covered = np.array(
        [
            (simulation.score(*simulation.draw(5000, **{drift: a}))[1].calibrated > 0.1 * P_UNITS).mean()
            for a in amounts
        ]
    )
    amount, began = np.interp(0.9 - coverage, covered[0] - covered, amounts), simulation.labels
    simulation.alarms.clear()
    while not simulation.alarms and simulation.labels < began + 5000:
        # The batches grow, so that a long wait is quick to simulate and is still known to within 5%.
        batch = max(5, (simulation.labels - began) // 20)
        simulation.learn(simulation.score(*simulation.draw(batch, **{drift: amount}))[1])
    return simulation.labels - began
