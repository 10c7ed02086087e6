"""Dead letters: a message's original bytes, with the cause and where it came from in headers."""

from stream_cp.transports.base import MAX_RECORD_BYTES, Headers, Record
from stream_cp.transports.batches import largest

CAUSE, TOPIC, PARTITION, OFFSET, TRUNCATED = (
    f"stream-cp-{name}" for name in ("cause", "topic", "partition", "offset", "truncated")
)
_OURS = (CAUSE, TOPIC, PARTITION, OFFSET, TRUNCATED)
HEADER_OVERHEAD = 10


def dead_letter(record: Record, cause: str, topic: str) -> Record:
    ours = {CAUSE: cause[:1000], TOPIC: record.topic, PARTITION: record.partition, OFFSET: record.offset}
    letter = Record(
        topic,
        # A record needs a key or a value.
        b"" if record.key is None and record.value is None else record.value,
        record.key,
        [*_theirs(record.headers), *((name, str(value).encode()) for name, value in ours.items())],
    )
    return letter if size(letter) <= MAX_RECORD_BYTES else truncated(letter, MAX_RECORD_BYTES)


def truncated(letter: Record, limit: int) -> Record:
    """A dead letter cut to well within a limit. Its headers still point at the whole original."""
    whole = size(Record("", letter.value, letter.key, _theirs(letter.headers)))
    ours = {TRUNCATED: str(whole).encode()} | {name: value for name, value in letter.headers if name in _OURS}
    value, key = (letter.value or b"")[: limit // 2], (letter.key or b"")[: min(limit // 8, 1000)]
    return Record(letter.topic, value, key, list(ours.items()))


def original(letter: Record) -> Record | None:
    """The message to send again, or None if the letter does not hold all of it."""
    headers = dict(letter.headers)
    if TRUNCATED in headers or not (topic := headers.get(TOPIC)):
        return None
    return Record(topic.decode(errors="replace"), letter.value, letter.key, _theirs(letter.headers))


def described(letter: Record) -> dict[str, str | None]:
    """A letter for people to read. Bytes that are not UTF-8 show as escapes."""
    parts = {name.removeprefix("stream-cp-"): value for name, value in letter.headers if name in _OURS}
    parts |= {"key": letter.key, "value": letter.value}
    return {
        name: None if raw is None else raw.decode(errors="backslashreplace") for name, raw in parts.items()
    }


def size(record: Record) -> int:
    return largest([record], HEADER_OVERHEAD)


def _theirs(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name not in _OURS]
