"""Sending checked records to a topic: files whole or not at all, a stream as it comes."""

import contextlib
import itertools
import pickle
import random
import tempfile
from collections.abc import Callable, Iterable

from stream_nb.errors import BrokerError, OutageError
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import Batch, Outgoing, pack
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.kafka.writer import Writer
from stream_nb.records.values import ByteStrings

Watch = Callable[[], contextlib.AbstractContextManager[Callable[[float], None]]]

_LONGEST_TRANSACTION = 900  # seconds; what a stock broker allows
_SLOWEST = 200_000  # bytes a second that a transaction's timeout allows for


class Sender:
    def __init__(self, cluster: Cluster, topic: Topic) -> None:
        self._cluster, self._topic = cluster, topic
        self._turns = itertools.count(random.randrange(topic.partitions))

    def stream(self, chunks: Iterable[ByteStrings]) -> int:
        sent = 0
        with Writer(self._cluster, patience=60) as writer:
            for values in chunks:
                writer.send(self._pack(values))
                writer.flush()
                sent += values.records
        return sent

    def whole(self, chunks: Iterable[ByteStrings], transactional_id: str, watch: Watch) -> int:
        """One transaction. An open one holds readers up, so all is read and checked before it.

        The id is the same for a retry, whose start then aborts what a killed attempt left open.
        """
        with tempfile.TemporaryFile() as spool:
            sent = 0
            for values in chunks:
                pickle.dump(self._pack(values), spool)
                sent += values.records
            size = spool.tell()
            spool.seek(0)
            timeout = min(60 + size / _SLOWEST, _LONGEST_TRANSACTION)
            with (
                Writer(self._cluster, transactional_id, timeout, patience=45) as writer,
                watch() as progress,
            ):
                try:
                    while spool.tell() < size:
                        writer.send(pickle.load(spool))
                        progress(spool.tell() / size)
                    writer.flush()
                except BaseException as error:
                    with contextlib.suppress(Exception):
                        writer.abort()
                    if isinstance(error, BrokerError):
                        raise BrokerError(f"nothing was sent: {error}") from error
                    raise
                self._commit(writer)
        return sent

    def _commit(self, writer: Writer) -> None:
        try:
            writer.commit()
        except OutageError as error:
            raise BrokerError(
                f"{error}. Either all records were sent or none: look at {self._topic.name} "
                "before you send them again"
            ) from error
        with contextlib.suppress(BrokerError), Topics(self._cluster) as topics:
            topics.await_markers(writer.ends)

    def _pack(self, values: ByteStrings) -> list[Batch]:
        """Each chunk is spread over the partitions, so that replicas share even a small file."""
        records, parts = Outgoing.of_values(values), min(self._topic.partitions, 16)
        size = max(-(-values.records // parts), 1)
        return [
            batch
            for start in range(0, values.records, size)
            for batch in pack(
                self._topic, next(self._turns), records.take(slice(start, start + size))
            )
        ]
