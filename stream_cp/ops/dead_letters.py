"""Reading dead letters, and sending them again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import msgspec

from stream_cp.messages.dead_letters import original
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import MissingTopics, Partition, Record, Topic, Transport

_MARK = b"resent"


def read_dead_letters(
    transport: Transport, topic: str, start: Mapping[Partition, int] = {}
) -> Iterator[Sequence[Record]]:
    """What the topic holds now."""
    with closing(transport.reader([topic], start)) as reader:
        while reader.behind():
            yield reader.poll(500, 0.1)


def unsent_from(transport: Transport, pipeline: Pipeline) -> dict[Partition, int]:
    """Where the letters begin that have not been sent again."""
    name = _marks_topic(pipeline)
    try:
        transport.ensure_topics([Topic(name)], create=False)
    except MissingTopics:
        return {}
    marks = [mark for marks in read_dead_letters(transport, name) for mark in marks]
    return (
        dict(msgspec.json.decode(marks[-1].value or b"", type=list[tuple[Partition, int]])) if marks else {}
    )


def _marks_topic(pipeline: Pipeline) -> str:
    return f"{pipeline.name}.resent"


def resend(transport: Transport, pipeline: Pipeline) -> tuple[int, int]:
    """Sends each letter that has not been sent before, and counts those sent and those that cannot be.

    The position reached is kept in a small topic, in the same transaction as the letters.
    """
    topics, name = pipeline.topics, _marks_topic(pipeline)
    transport.ensure_topics([Topic(name, compacted=True)], create=pipeline.create_topics)
    with closing(transport.writer(fence=name)) as writer:
        start = unsent_from(transport, pipeline)
        # The end is found first, or a letter that comes straight back would go round for ever.
        end = {
            (r.topic, r.partition): r.offset + 1
            for rs in read_dead_letters(transport, topics.dead_letters, start)
            for r in rs
        }
        sent = skipped = 0
        for letters in read_dead_letters(transport, topics.dead_letters, dict(start)):
            due = [
                letter for letter in letters if letter.offset < end.get((letter.topic, letter.partition), 0)
            ]
            # A header is not trusted to name any topic but this pipeline's own.
            records = [
                r
                for r in map(original, due)
                if r and r.topic in (topics.events, topics.labels, topics.predictions)
            ]
            start.update({(letter.topic, letter.partition): letter.offset + 1 for letter in due})
            if due:
                writer.send([*records, Record(name, msgspec.json.encode(list(start.items())), _MARK)])
                writer.commit()
            sent, skipped = sent + len(records), skipped + len(due) - len(records)
    return sent, skipped
