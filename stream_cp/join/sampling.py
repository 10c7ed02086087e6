"""The share of events that the monitor can afford to keep for a whole horizon.

Evicting the oldest events would join nothing when rate × delay outgrows the disk, so it is the share that
gives way, never the horizon.
"""

import math

import msgspec

from stream_cp.settings.labels import Monitoring

_FREE = 0.25
"""Until this much of the budget is used, every event is kept."""
_TARGET = 0.75
"""The share of events that is kept falls to nothing as use nears this."""
_FULL = 0.8
"""Past this nothing more is stored. The rest of the budget is for SQLite's journal."""
_GAIN = 4
"""Use settles where the inflow over a horizon equals it: at _GAIN × _TARGET / (1 + _GAIN), which is 60%."""
_LEAST_SHARE = 1e-4
"""Some events are always kept, so that their size stays known."""


class Sampling(msgspec.Struct):
    share: float = 1.0
    offered: float = 0.0
    """The bytes that all events would have taken, and the seconds they took, both fading."""
    elapsed: float = 0.0
    updated: float | None = None
    lows: tuple[float, float] = (1.0, 1.0)
    """The least share in the last whole horizon, and in this one."""
    period: int = 0

    def offer(self, size: float) -> None:
        self.offered += size

    def update(self, used: float, settings: Monitoring, now: float) -> None:
        """`used` is the share of the budget in use. The inflow allowed is in proportion to the room left."""
        budget, horizon, most = settings.disk_budget, settings.wait, settings.sampled_share
        step = 0.0 if self.updated is None else max(now - self.updated, 0)
        fade = math.exp(-step / (horizon / 50))
        self.offered, self.elapsed = self.offered * fade, (self.elapsed + step) * fade
        self.updated = now if self.updated is None else max(now, self.updated)
        share = most
        if used > _FREE and self.offered:
            allowed = _GAIN * (_TARGET - used) * budget / horizon
            share = min(max(allowed * self.elapsed / self.offered, _LEAST_SHARE), most)
        # Each change is a message to every scorer, so small ones are not made.
        if share == most or abs(math.log(share / self.share)) > 0.1:
            self.share = share
        if (period := int(now // horizon)) > self.period:
            self.period, self.lows = period, (self.lows[1], self.share)
        self.lows = (self.lows[0], min(self.lows[1], self.share))

    @property
    def least_share(self) -> float:
        """An event drawn below this was sampled, whenever in the horizon it came."""
        return min(self.lows)

    @staticmethod
    def is_full(used: float) -> bool:
        return used > _FULL
