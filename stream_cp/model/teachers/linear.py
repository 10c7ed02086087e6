"""The linear teacher: logistic regression on the encoded rows, held as a network with no hidden layer."""

from dataclasses import dataclass

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.network import Network
from stream_cp.model.packed import pack
from stream_cp.model.schema import Rows


@dataclass(frozen=True, eq=False)
class Linear:
    classes: tuple[str, ...]
    network: Network

    @property
    def slack(self) -> float:
        return self.network.slack

    def predict(self, rows: Rows) -> Floats:
        return self.network.predict(rows)

    def unseen(self, categories: Texts) -> Bools:
        return self.network.unseen(categories)

    def dump(self) -> bytes:
        return pack(("linear", self.network.dump()))
