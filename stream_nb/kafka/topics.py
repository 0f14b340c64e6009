"""Finding, making and measuring topics."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec

from stream_nb import limits
from stream_nb.errors import BrokerError
from stream_nb.kafka.cluster import Cluster, translated

PARTITIONS = 4
LABELED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
REJECTED = {"cleanup.policy": "compact"}

_DEFAULT_BATCH_BYTES = 1_000_000
_NOT_READY = (
    errors.CoordinatorLoadInProgressError,
    errors.CoordinatorNotAvailableError,
    errors.NotCoordinatorError,
    errors.OffsetNotAvailableError,
    errors.UnknownTopicOrPartitionError,
)

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    id: str
    partitions: int
    batch_bytes: int = _DEFAULT_BATCH_BYTES  # the largest batch that it accepts
    compacted: bool = False  # it then refuses a record with no key
    assumed: bool = False  # the account may not read its settings, so those two are guesses


class Topics:
    def __init__(self, cluster: Cluster) -> None:
        self._admin = cluster.connect(KafkaAdminClient, request_timeout_ms=8_000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close()

    def find(self, name: str) -> Topic | None:
        with translated(f"describe topic {name}"):
            (answer,) = self._admin.describe_topics([name])
            error = errors.for_code(answer["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                return None
            if error is not errors.NoError:
                raise error(name)
        return Topic(name, str(answer["topic_id"]), len(answer["partitions"]))

    def ensure(self, name: str, settings: dict[str, str] | None = None) -> Topic:
        """Find the topic, or else make it with `settings`."""
        topic = self.find(name) or self._create(name, settings or {})
        answer = self._settings(name)
        limit = min(int(answer.get("max.message.bytes", _DEFAULT_BATCH_BYTES)), limits.BATCH_BYTES)
        if answer.get("compression.type", "producer") not in ("producer", "uncompressed"):
            limit -= limit // 32 + 64  # the broker checks again after compressing, and noise grows
        compacted = "compact" in answer.get("cleanup.policy", "")
        return topic._replace(batch_bytes=limit, compacted=compacted, assumed=not answer)

    def warn_of_loss(self, labeled: str) -> None:
        settings = LABELED | self._settings(labeled)
        if "compact" in settings["cleanup.policy"]:
            log.warning(
                "%s is compacted, so a replay will lose all but the last record of each key: "
                "set cleanup.policy=delete",
                labeled,
            )
        for limit in ("retention.ms", "retention.bytes"):
            if int(settings[limit]) >= 0 and "delete" in settings["cleanup.policy"]:
                log.warning(
                    "%s has %s=%s, so a replay will lose older records: set it to -1",
                    labeled,
                    limit,
                    settings[limit],
                )

    def starts(self, topic: Topic) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.EARLIEST)

    def ends(self, topic: Topic) -> dict[int, int]:
        """The last stable offsets: where committed reading ends, before any open transaction."""
        return self._offsets(topic, OffsetSpec.LATEST)

    def high_watermarks(self, topic: Topic) -> dict[int, int]:
        """Where the log ends, open transactions included."""
        return self._offsets(topic, OffsetSpec.LATEST, "read_uncommitted")

    def at_time(self, topic: Topic, seconds: float) -> dict[int, int]:
        """The first offset stamped at or after a time, or else the end."""
        answer, ends = self._offsets(topic, max(int(seconds * 1000), 0)), self.ends(topic)
        return {partition: at if at >= 0 else ends[partition] for partition, at in answer.items()}

    def await_markers(self, written: dict[tuple[str, int], int]) -> None:
        """A commit returns before its records can be read; let the next command find them."""
        places = {TopicPartition(*place): OffsetSpec.LATEST for place in written}
        with contextlib.suppress(errors.KafkaError):
            for _ in range(50):
                ends = self._admin.list_partition_offsets(places, "read_committed")
                if all(end.offset >= written[place] for place, end in ends.items()):
                    break
                time.sleep(0.01)

    def lag(self, topic: Topic, group: str) -> dict[int, int]:
        """How far a group's committed offsets are from the end of each partition."""
        with translated(f"read the offsets of group {group}"):
            answer = _with_retries(lambda: self._admin.list_group_offsets(group))[group]
        done = {
            at.partition: entry.offset for at, entry in answer.items() if at.topic == topic.name
        }
        starts, ends = self.starts(topic), self.ends(topic)
        return {p: max(end - max(done.get(p, 0), starts[p]), 0) for p, end in ends.items()}

    def _create(self, name: str, settings: dict[str, str]) -> Topic:
        with translated(f"create topic {name}"):
            wanted = {name: {"num_partitions": PARTITIONS, "configs": settings}}
            (result,) = self._admin.create_topics(wanted, raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(result.get("error_message"))
            self._admin.wait_for_topics([name])
        for _ in range(50):  # another broker may not have heard of it yet
            if topic := self.find(name):
                return topic
            time.sleep(0.1)
        raise BrokerError(f"topic {name} was made, but has gone: try again")

    def _settings(self, name: str) -> dict[str, str]:
        """Empty where the account may not read them."""
        with translated(f"read the settings of topic {name}"):
            resource = ConfigResource(ConfigResourceType.TOPIC, name)
            answer = self._admin.describe_configs([resource], config_filter="all")["topic"][name]
        return {key: entry["value"] for key, entry in answer.items()}

    def _offsets(
        self, topic: Topic, wanted: Any, isolation: str = "read_committed"
    ) -> dict[int, int]:
        asked = {TopicPartition(topic.name, index): wanted for index in range(topic.partitions)}
        with translated(f"read the offsets of topic {topic.name}"):
            answer = _with_retries(lambda: self._admin.list_partition_offsets(asked, isolation))
        return {place.partition: at.offset for place, at in sorted(answer.items())}


def _with_retries(ask: Callable[[], Any]) -> Any:
    """A new leader or coordinator needs a moment, which the admin client does not give it."""
    for _ in range(20):
        with contextlib.suppress(*_NOT_READY):
            return ask()
        time.sleep(0.1)
    return ask()
