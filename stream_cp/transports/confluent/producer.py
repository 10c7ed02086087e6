"""Writing, and transactions, through confluent-kafka."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, Producer

from stream_cp.errors import UserError
from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted, Record
from stream_cp.transports.client import CLOSING_SECONDS, Offsets
from stream_cp.transports.confluent.consumer import to_commit
from stream_cp.transports.confluent.faults import Faults, fault, translated


class ConfluentProducer:
    def __init__(self, config: dict[str, Any], patience: float) -> None:
        self._patience = patience
        self._faults = faults = Faults()
        self._adding: Background | None = None
        callbacks = {
            "error_cb": faults.note,
            "logger": faults,
            "on_delivery": lambda error, _: faults.fail(fault(error)),
        }
        with translated():
            self._producer = self._open(config | callbacks)
            if "transactional.id" in config:
                self._producer.init_transactions(patience)

    def begin(self) -> None:
        with translated():
            self._producer.begin_transaction()

    def send(self, records: Sequence[Record]) -> None:
        produce = self._producer.produce
        with translated():
            for record in records:
                while True:
                    try:
                        if record.headers or record.time is not None:
                            # To the client a timestamp of 0 stands for now.
                            stamp = 0 if record.time is None else max(1, round(record.time * 1000))
                            produce(
                                record.topic,
                                record.value,
                                record.key,
                                timestamp=stamp,
                                headers=list(record.headers),
                            )
                        else:
                            produce(record.topic, record.value, record.key)
                        break
                    except BufferError:
                        self.flush()
                    except KafkaException:
                        # A failed delivery makes every later call fail, and is the one to report.
                        self._serve()
                        raise
            self._serve()

    def flush(self) -> None:
        with translated():
            unsent = self._producer.flush(self._patience)
        self._check()
        if unsent:
            raise Interrupted(
                f"{unsent} records were not acknowledged in {self._patience:g}s: {self._faults.last}"
            )

    def add_offsets(self, offsets: Offsets, membership: Any) -> None:
        def add(_: object) -> None:
            with translated():
                self._producer.send_offsets_to_transaction(to_commit(offsets), membership, self._patience)

        # If a coordinator crashes during this call, the client can wait for ever, whatever timeout it was given.
        self._adding = Background("adding-offsets", add)
        if not self._adding.wait(self._patience):
            raise Interrupted(
                f"offsets were not added to the transaction in {self._patience:g}s: {self._faults.last}"
            )
        self._adding.check()

    def commit(self) -> None:
        with translated():
            self._producer.commit_transaction(self._patience)

    def close(self, *, abort: bool) -> None:
        def close(_: object) -> None:
            # The client must not be freed under a call that is still waiting.
            if self._adding is not None:
                self._adding.wait(None)
            self._producer.close()

        if abort:
            with suppress(Interrupted, UserError), translated():
                self._producer.abort_transaction(CLOSING_SECONDS)
        with suppress(Interrupted, UserError), translated():
            self._producer.purge(blocking=False)
        Background("closing", close).stop()

    def _open(self, config: dict[str, Any]) -> Any:
        return Producer(config)

    def _serve(self) -> None:
        """An acknowledged record keeps its room in the queue until a poll."""
        self._producer.poll(0)
        self._check()

    def _check(self) -> None:
        self._faults.check()
