"""The native engine of stream-cp. It is no public interface: only `stream_cp.engines.native` calls it."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

from numpy.typing import NDArray

_T = TypeVar("_T")
_Array = NDArray[Any]

INTERFACE: int
stream_cp_native: ModuleType
"""The shared library itself, which is also librdkafka's plugin."""

class Batch:
    """Kafka records in native memory."""

    def __init__(self, records: Sequence[Any]) -> None: ...
    def __len__(self) -> int: ...
    @staticmethod
    def concatenate(parts: Sequence[Batch]) -> Batch: ...
    @staticmethod
    def split(
        data: _Array,
        partition: tuple[str, int],
        count: int,
        base: tuple[int, int],
        append_time: int | None,
        first_offset: int,
    ) -> Batch | None:
        """The records of a record batch, from `first_offset` on, or None if they are corrupt.

        `base` is the batch's first offset and timestamp. `append_time` replaces every timestamp.
        """

    def encode(self, partitions: int, keyless: int, most_bytes: int) -> list[tuple[int, int, bytes]]:
        """The bodies of record batches, each with its partition and its number of records."""

    def take(self, rows: Sequence[int]) -> Batch: ...
    def records(self, make: Callable[..., _T], rows: Sequence[int]) -> list[_T]: ...
    def topics(self) -> list[str]: ...
    def times(self) -> _Array: ...
    def partitions(self) -> _Array: ...
    def last_rows(self) -> list[int]: ...
    def value_bytes(self) -> int: ...
    def largest(self, header_overhead: int) -> int: ...

def load_librdkafka(extension: str) -> None:
    """Finds librdkafka through confluent-kafka's extension module, or raises `OSError`."""

class Client:
    """A librdkafka client that has this library as a plugin."""

    @staticmethod
    def newest() -> Client:
        """The one that this thread has just made."""

    def divert(self, topic: str, partition: int) -> None:
        """Sends a partition's records to `consume`."""

    def consume(self, limit: int, timeout_ms: int) -> tuple[Batch, list[tuple[int, str, str, int, int]]]:
        """Records, and the errors that came among them, each as code, text, topic, partition and offset."""

    def produce(self, batch: Batch) -> list[int]:
        """Queues what it can, and returns the other rows."""

    def delivery_error(self) -> int:
        """The code of the first failure to deliver a record, or 0."""

    def close(self) -> None: ...

class Decoder:
    def __init__(self, layout: Any) -> None: ...
    def decode(self, batch: Batch) -> tuple[_Array, list[list[Any]], list[int]]:
        """The numbers and the columns of strings of the records that it accepts, and the rows of the others."""

class NamedNumbers:
    def __init__(self, names: Sequence[str]) -> None: ...
    def row(self, features: dict[Any, Any]) -> _Array | None:
        """A matrix of one row, or None unless each name has a float or an int that a model can take."""

class Encoder:
    def __init__(
        self,
        scaling: Sequence[Sequence[float]],
        heavy: Sequence[int],
        gappy: Sequence[int],
        ramps: Sequence[tuple[Any, ...]],
        width: int,
    ) -> None:
        """`scaling` is low, high, centre and gain. A ramp is its column, start and slope."""

    def encode(self, numbers: _Array) -> _Array: ...

class Layers:
    def __init__(self, inputs: int, given: Sequence[tuple[_Array, _Array]]) -> None: ...
    def logits(self, encoded: _Array) -> _Array: ...
    def probabilities(self, encoder: Encoder, numbers: _Array) -> _Array:
        """The encoder, the layers and the softmax in one call, for a model whose features are all numbers."""

class TextLayer:
    def __init__(self, keys: _Array, idf: _Array, weights: _Array, unknown_idf: float) -> None: ...
    def read(
        self, texts: Sequence[str | None], column: int, words: Callable[[str | None], list[str]]
    ) -> tuple[_Array, _Array]:
        """Each text's logits, and its known and unknown mass. `words` splits the texts that are not ASCII."""

def softmax(logits: _Array) -> _Array: ...
def ratios(probabilities: _Array) -> _Array: ...
def raise_top(p: _Array, top: _Array) -> _Array:
    """A copy of the p-values, with 1 for each row's top class."""

class Calibration:
    def __init__(self, tables: Sequence[tuple[_Array, _Array]]) -> None: ...
    def p_values(self, scores: _Array) -> _Array: ...

class Tracked:
    def __init__(self, levels: _Array, thresholds: _Array) -> None: ...
    def p_values(self, scores: _Array) -> _Array: ...

class PredictionWriter:
    def __init__(
        self, classes: Sequence[str], acts: Sequence[str], with_p_values: bool, sparse: float
    ) -> None: ...
    def records(
        self,
        ids: Sequence[str],
        verdicts: Any,
        audited: Sequence[bool] | None,
        constants: tuple[bytes, bytes],
        events: Batch,
        address: tuple[str, Sequence[str]],
    ) -> Batch:
        """`constants` is the JSON that follows the id, and the JSON that comes before "audit".

        `address` is the topic, and the prefixes of the events' headers that are passed on.
        """

    def fields(self, verdicts: Any) -> list[tuple[Any, Any, Any, Any, Any, Any, Any, Any]]:
        """For each event, the fields of a `Prediction` from `prediction` to `p_values`."""
