"""A producer of whole batches, with guards for the faults in kafka-python's transactions.

After any error, close it and make another: an abort would leak its offsets into the next
transaction, while a new producer's start aborts or completes what this one left.
"""

import contextlib
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Self

from kafka import KafkaProducer, TopicPartition, errors
from kafka.producer.producer_batch import ProducerBatch

from stream_nb.errors import BrokerError, OutageError
from stream_nb.kafka.cluster import Cluster, translated
from stream_nb.kafka.outgoing import PackedBatch
from stream_nb.kafka.reader import Commit, Membership

_UNSENT_BYTES = 16 << 20  # the library's own queue has no bound


class Writer:
    def __init__(
        self,
        cluster: Cluster,
        transactional_id: str | None = None,
        timeout: float = 60.0,
        request_timeout: float = 15.0,
    ) -> None:
        """The broker aborts a transaction after `timeout`. Both are in seconds."""
        self._request_timeout = request_timeout
        self._producer = cluster.connect(
            KafkaProducer,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(timeout * 1000),
            enable_idempotence=True,
            max_block_ms=int(request_timeout * 1000),
            max_request_size=8 << 20,
            retry_backoff_ms=2,
            metrics_enabled=False,
        )
        self._sender, self._manager = self._producer._sender, self._producer._transaction_manager
        # The future of a split batch follows only its first piece.
        self._sender._can_split = lambda *_: False
        self._unsent: deque[Any] = deque()
        self._unsent_bytes = 0
        self._open = False
        self.ends: dict[tuple[str, int], int] = {}  # after the last record acknowledged
        try:
            if transactional_id:
                with translated(f"start transactions as {transactional_id}"):
                    self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def throttled_until(self) -> float:
        """When a quota's latest delay ends, by `time.monotonic`. Till then a broker is deaf."""
        return float(self._sender._client.throttled_until)

    def close(self) -> None:
        """Drop what is unsent. The library's own close would wait for it."""
        self._sender.force_close()
        self._producer._closed = True
        self._producer.close()

    def send(self, batches: Iterable[PackedBatch]) -> None:
        accumulator = self._producer._accumulator
        for batch in batches:
            partition = TopicPartition(batch.topic.name, batch.partition)
            with translated(f"write to topic {partition.topic}"):
                self._producer.partitions_for(partition.topic)
                if self._manager.has_error():
                    self.flush()  # raises the batch's own error, which the library's would hide
                if self._manager.is_transactional():
                    self._begin()
                    self._manager.maybe_add_partition_to_transaction(partition)
            queued = ProducerBatch(partition, batch)
            with accumulator._tp_lock(partition):
                accumulator._incomplete.add(queued)
                accumulator._batches[partition].append(queued)
            self._unsent.append(queued)
            self._unsent_bytes += batch.size_in_bytes()
            if self._unsent_bytes > _UNSENT_BYTES:
                self.flush(_UNSENT_BYTES // 2)
        self._sender.wakeup()

    def flush(self, down_to: int = 0) -> None:
        """Wait for each batch, and check it: the library commits even if one has failed."""
        self._sender.wakeup()
        while self._unsent_bytes > down_to:
            queued = self._unsent[0]
            batch, future = queued.records, queued.produce_future
            with translated(f"write to topic {batch.topic.name}"):
                began = time.monotonic()
                while not future.wait(0.1):
                    if self._is_overdue(began):
                        raise self._manager.last_error or TimeoutError("Kafka did not answer")
                offset, _, failure = future.value
                if failure:
                    raise _explained(batch, failure(0))
            self.ends[batch.topic.name, batch.partition] = offset + batch.next_offset()
            self._unsent_bytes -= self._unsent.popleft().records.size_in_bytes()

    def send_offsets(self, topic: str, commits: dict[int, Commit], membership: Membership) -> None:
        """The membership lets the broker refuse a replica that has lost its partitions."""
        self.flush()
        offsets = {
            TopicPartition(topic, partition): commit.for_library()
            for partition, commit in commits.items()
        }
        with translated(f"commit offsets for group {membership.group_id}"):
            self._begin()
            self._await(self._manager.send_offsets_to_transaction(offsets, membership))

    def commit(self) -> None:
        """If this raises, the transaction may or may not have been committed."""
        self.flush()
        if self._open:
            with translated("commit a transaction"):
                self._await(self._manager.begin_commit())
            self._open = False

    def abort(self) -> None:
        """Release committed readers now, not at the timeout. Only `close` may follow."""
        if self._open:
            with translated("abort a transaction"):
                self._await(self._manager.begin_abort())

    @contextlib.contextmanager
    def aborting_on_error(self, outcome: str) -> Iterator[None]:
        """A broker's error is raised again with the `outcome` before it."""
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(Exception):
                self.abort()
            if isinstance(error, BrokerError):
                raise BrokerError(f"{outcome}: {error}") from error
            raise

    def _begin(self) -> None:
        if not self._open:
            self._producer.begin_transaction()
            self._open = True

    def _await(self, result: Any) -> None:
        """The library's own calls wait for ever."""
        self._sender.wakeup()
        began = time.monotonic()
        while not result.wait(timeout_ms=100):
            if self._manager.has_fatal_error():
                raise self._manager.last_error
            if self._is_overdue(began):
                raise OutageError(
                    f"Kafka did not answer a transaction in {self._request_timeout:g} s"
                )

    def _is_overdue(self, began: float) -> bool:
        return time.monotonic() > max(began, self.throttled_until) + self._request_timeout


def _explained(batch: PackedBatch, error: Exception) -> Exception:
    """Settings that have changed are read again after an outage; assumed ones would stay wrong."""
    topic, is_invalid = batch.topic, isinstance(error, errors.InvalidRecordError)
    if isinstance(error, errors.InvalidTimestampError) or (
        is_invalid and "Timestamp" in str(error)
    ):
        return BrokerError(
            f"{topic.name} refused records stamped {time.strftime('%Y-%m-%d %H:%M %Z')}: this "
            "host's clock and the broker's differ by more than the topic's "
            "message.timestamp.after.max.ms or before.max.ms allows, so set the one that is wrong"
        )
    if is_invalid and "without key" in str(error) and not (topic.compacted or topic.assumed):
        return OutageError(f"{topic.name} has become compacted, and takes only records with keys")
    if batch.topic.assumed and isinstance(error, errors.MessageSizeTooLargeError):
        return BrokerError(
            f"could not write to topic {batch.topic.name}: Kafka refused a batch as too large, "
            "and this account may not read max.message.bytes: grant it DescribeConfigs on the "
            "topics that it writes"
        )
    return error
