"""Finding, making and measuring topics."""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

from stream_nb import limits
from stream_nb.errors import BrokerError
from stream_nb.kafka.cluster import Cluster, translated
from stream_nb.state.offsets import NO_EPOCH, Position

PARTITIONS, REPLICAS = 4, 3
LABELED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
KEYED = LABELED | {"cleanup.policy": "compact"}
REJECTED = {"cleanup.policy": "compact"}

_DEFAULT_BATCH_BYTES = 1_000_000
_EpochQuery = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
_AGAINST_POLICY = (
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
)
_NOT_READY = (
    errors.CoordinatorLoadInProgressError,
    errors.CoordinatorNotAvailableError,
    errors.FencedLeaderEpochError,
    errors.NotCoordinatorError,
    errors.NotLeaderForPartitionError,
    errors.OffsetNotAvailableError,
    errors.UnknownLeaderEpochError,
    errors.UnknownTopicOrPartitionError,
)


class Topic(NamedTuple):
    name: str
    id: str
    partitions: int
    batch_bytes: int = _DEFAULT_BATCH_BYTES  # the largest batch that it accepts
    compacted: bool = False  # it then refuses a record with no key
    assumed: bool = False  # the account may not read its settings, so those two are guesses

    def is_still(self, now: Topic | None) -> bool:
        """Whether it has been neither deleted, made again, nor given more partitions."""
        return now is not None and (now.id, now.partitions) == (self.id, self.partitions)


class Member(NamedTuple):
    """Of a consumer group."""

    is_static: bool
    host: str
    partitions: list[int]


class Topics:
    def __init__(self, cluster: Cluster) -> None:
        self._admin = cluster.connect(KafkaAdminClient, request_timeout_ms=8_000)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close()

    def find(self, name: str) -> Topic | None:
        return self.find_all(name).get(name)

    def find_all(self, *names: str) -> dict[str, Topic]:
        """Those that exist, in one request."""
        return {
            name: Topic(name, _topic_id(answer), len(answer["partitions"]))
            for name, answer in self._describe(*names).items()
        }

    def names(self) -> list[str]:
        """Of every topic that the account may describe."""
        with translated("list the topics"):
            return list(self._admin.list_topics())

    def ensure(self, name: str, settings: dict[str, str] | None = None) -> Topic:
        """Find the topic, or else make it with `settings`."""
        return self.with_settings(self.find(name) or self._create(name, settings or {}))

    def with_settings(self, topic: Topic) -> Topic:
        answer = self.settings(topic.name)
        limit = min(int(answer.get("max.message.bytes", _DEFAULT_BATCH_BYTES)), limits.BATCH_BYTES)
        if answer.get("compression.type", "producer") not in ("producer", "uncompressed"):
            limit -= limit // 32 + 64  # the broker checks again after compressing, and noise grows
        compacted = "compact" in answer.get("cleanup.policy", "")
        return topic._replace(batch_bytes=limit, compacted=compacted, assumed=not answer)

    def settings(self, name: str) -> dict[str, str]:
        """Empty where the account may not read them."""
        with translated(f"read the settings of topic {name}"):
            resource = ConfigResource(ConfigResourceType.TOPIC, name)
            answer = self._admin.describe_configs([resource], config_filter="all")["topic"][name]
        return {key: entry["value"] for key, entry in answer.items()}

    def replication_factor(self, name: str) -> int:
        partitions = self._describe(name).get(name, {}).get("partitions", ())
        return min((len(each["replica_nodes"]) for each in partitions), default=REPLICAS)

    def safe_replication_factor(self) -> int:
        with translated("count the brokers"):
            return min(len(self._admin.describe_cluster()["brokers"]), REPLICAS)

    def starts(self, topic: Topic) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.EARLIEST)

    def ends(self, topic: Topic) -> dict[int, int]:
        """The last stable offsets: where committed reading ends, before any open transaction."""
        return self._offsets(topic, OffsetSpec.LATEST)

    def high_watermarks(self, topic: Topic) -> dict[int, int]:
        """Where the log ends, open transactions included."""
        return self._offsets(topic, OffsetSpec.LATEST, "read_uncommitted")

    def end_positions(self, topic: Topic) -> dict[int, Position]:
        """The high watermarks, each with its leader's epoch."""
        return self._positions(topic, OffsetSpec.LATEST, "read_uncommitted")

    def truncations(self, topic: Topic, positions: Mapping[int, Position]) -> dict[int, int | None]:
        """The partitions whose logs no longer lead up to these positions, and where each diverges.

        As KIP-320 has it, a log diverges where the position's leader epoch now ends, if that is
        before the position. With no epoch, only a position past the end shows, and not the place.
        """
        with translated(f"read the leader epochs of topic {topic.name}"):
            ends = _with_retries(lambda: self._epoch_ends(topic, positions))
        found: dict[int, int | None] = {
            partition: end if end >= 0 else None
            for partition, end in ends.items()
            if end < positions[partition].offset
        }
        if unknown := [p for p, at in positions.items() if at.offset and p not in ends]:
            ends = self.high_watermarks(topic)
            found |= {p: None for p in unknown if ends.get(p, 0) < positions[p].offset}
        return found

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

    def group_offsets(self, topic: Topic, group: str) -> dict[int, int]:
        commits = self.group_commits(group).items()
        return {p: at.offset for (name, p), (at, _) in commits if name == topic.name}

    def group_commits(self, group: str) -> dict[tuple[str, int], tuple[Position, str]]:
        """Each committed position and its metadata, by topic and partition."""
        with translated(f"read the offsets of group {group}"):
            answer = _with_retries(lambda: self._admin.list_group_offsets(group))[group]
        return {
            (at.topic, at.partition): (Position(each.offset, each.leader_epoch), each.metadata)
            for at, each in answer.items()
        }

    def members(self, topic: Topic, group: str) -> list[Member]:
        """With their shares of the topic. While the group rebalances, nobody has any."""
        with translated(f"describe group {group}"):
            answer = _with_retries(lambda: self._admin.describe_groups([group]))[group]
        members = []
        for each in answer["members"]:
            shares = (each["member_assignment"] or {}).get("assigned_partitions", ())
            held = [
                p for share in shares if share["topic"] == topic.name for p in share["partitions"]
            ]
            members.append(Member(bool(each.get("group_instance_id")), each["client_host"], held))
        return members

    def _describe(self, *names: str) -> dict[str, Any]:
        with translated(f"describe topic {', '.join(names)}"):
            answers = self._admin.describe_topics(list(names))
        for answer in answers:
            error = errors.for_code(answer["error_code"])
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                with translated(f"describe topic {answer['name']}"):
                    raise error(answer["name"])
        return {answer["name"]: answer for answer in answers if not answer["error_code"]}

    def _create(self, name: str, settings: dict[str, str]) -> Topic:
        """Make it to survive the loss of a broker, unless the cluster's policy forbids that."""
        plain = {"num_partitions": PARTITIONS, "configs": settings}
        with translated(f"create topic {name}"):
            with contextlib.suppress(errors.TopicAlreadyExistsError):
                try:
                    self._request_topic(name, self._made_durable(name, plain))
                except _AGAINST_POLICY:
                    self._request_topic(name, plain)
            self._admin.wait_for_topics([name])
        for _ in range(50):  # another broker may not have heard of it yet
            if topic := self.find(name):
                return topic
            time.sleep(0.1)
        raise BrokerError(f"topic {name} was made, but has gone: try again")

    def _made_durable(self, name: str, plain: dict[str, Any]) -> dict[str, Any]:
        """Raise those of the broker's defaults that are unsafe. A dry run tells what they are."""
        defaults = self._request_topic(name, plain, validate_only=True)
        replicas = max(defaults["replication_factor"], self.safe_replication_factor())
        settings = plain["configs"] | {"unclean.leader.election.enable": "false"}
        in_sync = defaults.get("configs", {}).get("min.insync.replicas", {}).get("value", "1")
        if replicas >= REPLICAS and in_sync == "1":
            settings["min.insync.replicas"] = "2"
        return plain | {"replication_factor": replicas, "configs": settings}

    def _request_topic(self, name: str, wanted: dict[str, Any], validate_only: bool = False) -> Any:
        answer = self._admin.create_topics({name: wanted}, None, validate_only, raise_errors=False)
        (result,) = answer["topics"]
        if result["error_code"]:
            raise errors.for_code(result["error_code"])(result.get("error_message"))
        return result

    def _epoch_ends(self, topic: Topic, positions: Mapping[int, Position]) -> dict[int, int]:
        """Ask each leader where an epoch ends. The admin client has no call for it."""
        epochs = {p: at.epoch for p, at in positions.items() if at.epoch != NO_EPOCH}
        if not epochs:
            return {}
        if not (described := self._describe(topic.name)):
            raise errors.UnknownTopicOrPartitionError(topic.name)
        by_leader: dict[int, list[Any]] = {}
        for each in described[topic.name]["partitions"]:
            if (partition := each["partition_index"]) in epochs:
                if each["leader_id"] < 0:
                    raise errors.LeaderNotAvailableError(f"partition {partition}")
                # A deposed leader that lacks the epoch then refuses, where it would answer wrongly.
                current = max(each["leader_epoch"], epochs[partition])
                asked = _EpochQuery(
                    partition=partition,
                    current_leader_epoch=current,
                    leader_epoch=epochs[partition],
                )
                by_leader.setdefault(each["leader_id"], []).append(asked)
        manager, ends = self._admin._manager, {}

        async def ask(leader: int) -> Any:
            topics = [(topic.name, by_leader[leader])]
            request = OffsetForLeaderEpochRequest(replica_id=-1, topics=topics)
            return await manager.send(request, node_id=leader)

        for leader in by_leader:
            for answer in manager.run(ask, leader).topics[0].partitions:
                if answer.error_code:
                    raise errors.for_code(answer.error_code)(f"partition {answer.partition}")
                ends[answer.partition] = answer.end_offset
        return ends

    def _offsets(
        self, topic: Topic, wanted: Any, isolation: str = "read_committed"
    ) -> dict[int, int]:
        return {p: at.offset for p, at in self._positions(topic, wanted, isolation).items()}

    def _positions(self, topic: Topic, wanted: Any, isolation: str) -> dict[int, Position]:
        asked = {TopicPartition(topic.name, index): wanted for index in range(topic.partitions)}
        with translated(f"read the offsets of topic {topic.name}"):
            answer = _with_retries(lambda: self._admin.list_partition_offsets(asked, isolation))
        return {
            place.partition: Position(
                at.offset, NO_EPOCH if at.leader_epoch is None else at.leader_epoch
            )
            for place, at in sorted(answer.items())
        }


def _topic_id(described: dict[str, Any]) -> str:
    if (topic_id := str(described.get("topic_id"))) in ("None", str(uuid.UUID(int=0))):
        raise BrokerError(
            f"this broker gives topic {described['name']} no topic id, without which a topic that "
            "is made again cannot be told from the old one: use Kafka 2.8 or later"
        )
    return topic_id


def _with_retries(ask: Callable[[], Any]) -> Any:
    """A new leader or coordinator needs a moment, which the admin client does not give it."""
    for _ in range(20):
        with contextlib.suppress(*_NOT_READY):
            return ask()
        time.sleep(0.1)
    return ask()
