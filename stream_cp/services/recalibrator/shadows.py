"""When to refresh: shadow networks learn all the time, and one goes live only while that is seen to help.

Every round, each shadow answers the new labels before it learns them, so its record is of rows it had not seen.
One that beats the champion is published. After an alarm it also wins a lease of a few rounds, in each of which
it is published again. With no wins, nothing is published and the rounds grow longer.
"""

from collections import deque
from dataclasses import dataclass, field, replace

from stream_cp.model.model import Model
from stream_cp.model.network import Network
from stream_cp.model.seal import Seal
from stream_cp.services.recalibrator.challenger import PACE, Challenger, Scene
from stream_cp.training.gate import Answers, Verdict
from stream_cp.training.refresh import newborn, refreshed

_RECORD, _LEASE, _TRIAL = 8, 8, 4
"""In rounds: what is remembered, what a win earns, and how long a newcomer has to overtake."""
_PATIENCE, _SLOWEST = 8, 4
"""The rounds without a win after which rounds grow twice as long, and how many paces they may reach."""
_ROUT = 0.85
"""Sets this small beside another model's show that the stream has changed, and not by a little."""
_RESTLESS, _JUDGED_PACES = 40, 8
"""In paces: how long after an alarm a win earns a lease, and the most labels that judge one round."""


@dataclass(eq=False)
class _Contender:
    model: Model
    floor: int = 0
    """It learns nothing from before this position."""
    record: deque[Answers] = field(default_factory=lambda: deque(maxlen=_RECORD))

    def latest(self, rounds: int) -> Answers:
        return Answers.concatenate(list(self.record)[-rounds:])


class Shadows:
    def __init__(self, champion: Model, position: int) -> None:
        self._leader, self._anchor = _Contender(champion), _Contender(champion)
        self._newcomer: _Contender | None = None
        self._serving: _Contender | None = None
        self._offer: tuple[Model, bool] | None = None
        self._lease = self._idle = self._restless_until = self._hurry_until = 0
        self._began = self._at = self._next_birth = position
        self._pace = PACE
        self._onset: int | None = None

    @property
    def busy(self) -> bool:
        """Whether refreshing is at work, or has yet to answer the last alarm."""
        return self._lease > 0 or self._onset is not None or bool(self._newcomer and self._newcomer.floor)

    def due(self, position: int) -> bool:
        return position - self._at >= self._stride

    def alarm(self, onset: int) -> None:
        """Asks for a newcomer that knows only what came after the onset, in case the past now misleads."""
        self._idle, self._onset, self._restless_until = 0, onset, self._at + _RESTLESS * self._pace

    def round(self, scene: Scene) -> Challenger | None:
        self._settle_offer(scene.model)
        end, self._pace = scene.window.end, scene.pace()
        fresh = scene.data(max(self._at, end - _JUDGED_PACES * self._pace))
        self._at = end
        for contender in filter(None, (self._anchor, self._leader, self._newcomer)):
            contender.record.append(scene.answers(contender.model, fresh))
        self._choose_leader(scene)
        win = self._win(scene)
        self._idle = 0 if win else self._idle + 1
        if win and win.size < _ROUT * win.champion_size:
            self._hurry_until = end + _TRIAL * self._pace

        for shadow in filter(None, (self._leader, self._newcomer)):
            self._teach(shadow, scene)
        self._give_birth(scene)
        return self._publish(scene, win) if win or self._lease else None

    @property
    def _stride(self) -> int:
        """The labels between rounds: fewer just after a shock, and more while nothing is won."""
        if self._at < self._hurry_until:
            return self._pace // 2
        return self._pace * min(1 << self._idle // _PATIENCE, _SLOWEST)

    def _settle_offer(self, champion: Model) -> None:
        if self._offer is None:
            return
        (offered, won), self._offer = self._offer, None
        if champion.student is not offered.student:
            self._lease = 0
            return
        # On a stream that has raised no alarm, a win comes of more labels, and needs no sequel.
        earned = _LEASE if self._at < self._restless_until else 0
        self._serving, self._lease = self._leader, earned if won else self._lease - 1
        if won or not self._lease:
            self._anchor = _Contender(champion)

    def _choose_leader(self, scene: Scene) -> None:
        if (newcomer := self._newcomer) is None:
            return
        rounds = len(newcomer.record)
        verdict = scene.gate(newcomer.latest(rounds), self._leader.latest(rounds))
        # Neighbouring events are alike, so a short record flatters. To forget the past takes a rout.
        rout = verdict.size < _ROUT * verdict.champion_size
        proven = rounds == _TRIAL and not newcomer.floor
        if verdict.better(errors=1.5) and (rout or proven or verdict.knows_more):
            self._leader, self._newcomer = newcomer, None
        elif rounds >= _TRIAL:
            self._newcomer = None

    def _win(self, scene: Scene) -> Verdict | None:
        leader, anchor = self._leader, self._anchor
        rounds = min(len(leader.record), len(anchor.record))
        # The last round alone shows a sudden change, and all of them a slow one.
        for span in sorted({1, min(3, rounds), rounds}, reverse=True):
            if (verdict := scene.gate(leader.latest(span), anchor.latest(span))).better(errors=2.5):
                return verdict
        return None

    def _teach(self, shadow: _Contender, scene: Scene) -> None:
        model, pace = shadow.model, self._stride
        assert isinstance(model.student, Network)
        data, balanced = scene.data(shadow.floor), model.seal.mondrian
        student = refreshed(model.student, model.classes, data, scene.rng, pace=pace, balanced=balanced)
        shadow.model = replace(model, student=student)

    def _give_birth(self, scene: Scene) -> None:
        window, floor = scene.window, self._onset or 0
        wanted = self._onset is not None or (window.end >= self._next_birth and not self._newcomer)
        if not wanted or window.end - max(floor, window.start) < 0.8 * self._pace:
            return
        classes, pace = window.span().classes(self._leader.model.classes), self._stride
        balanced = scene.model.seal.mondrian
        student = newborn(classes, scene.data(floor), scene.rng, pace=pace, balanced=balanced)
        self._newcomer = _Contender(replace(scene.model, classes=classes, student=student), floor)
        if self._onset is None:
            # Each doubling of the labels may let a fresh start do better, until they fill the window.
            wait = min(max(window.end - self._began, _TRIAL * self._pace), window.capacity // 4)
            self._next_birth = window.end + wait
        self._onset = None

    def _publish(self, scene: Scene, win: Verdict | None) -> Challenger | None:
        leader, seal = self._leader, scene.model.seal
        if leader is not self._serving:
            # Another network's scores have another scale, so this one is sealed on its own record.
            if seal.mondrian and len(leader.record) < 3:
                return None
            truth, scores = leader.latest(4 if seal.mondrian else 2).of_truth()
            known, classes, slack = truth >= 0, len(leader.model.classes), leader.model.student.slack
            seal = Seal.fit(scores[known], truth[known], classes, mondrian=seal.mondrian, slack=slack)
        model = replace(leader.model, seal=seal)
        self._offer = model, win is not None
        return Challenger(
            step="refresh",
            reason=f"learning from recent labels gave {win}"
            if win
            else "learning from recent labels still helps",
            model=model,
            guarantee="tracking",
            unlearnt=scene.window.end,
            quality={"calibration_rows": sum(seal.rows)} | ({"set_size": win.size} if win else {}),
        )
