"""How far the two topics have been joined, and how far they are in the state file.

What has been joined is in a consumer group's offsets, which are committed with the pairs. Records
before those offsets only fill the state file. So a lost file makes no pair be written again, which
would bring back a label that has since been retracted.
"""

import contextlib
import logging

import msgspec

from stream_nb.jobs.join.store import Store
from stream_nb.kafka.reader import Commit
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.health import FaultKind
from stream_nb.service.status import Status
from stream_nb.service.watcher import check_unchanged
from stream_nb.state.offsets import Position

type Positions = dict[str, dict[int, Position]]  # by the topic's role, then by partition

STREAMS = "unlabeled", "labels"  # in the order in which they are read

log = logging.getLogger(__name__)


class Checkpoint(msgspec.Struct, frozen=True):
    """The metadata of each committed offset; and with positions, the state file's progress."""

    options: str  # that decide which pairs there are
    topic_ids: dict[str, str]  # by role
    partitions: int  # over which ids are spread: as many as the labeled topic had at first
    seen: float  # both topics have been joined up to this time
    positions: Positions = {}


class JoinProgress:
    def __init__(self, store: Store, status: Status, group: str, options: str) -> None:
        self._store, self._status, self.group, self._options = store, status, group, options
        self._said: set[str] = set()
        self._topics: dict[str, Topic] = {}
        self.cached: Positions = {}  # what the state file holds; the loop moves these on
        self.joined: Positions = {}
        self.partitions, self.seen = 0, 0.0
        self.rival_options: str | None = None  # of the last join to commit, if they are not ours

    def load(self, topics: Topics, opened: dict[str, Topic]) -> None:
        """Read the group and the state file. Where the file is ahead, records are read again."""
        self._topics, self.rival_options = opened, None
        self.partitions, self.seen = opened["labeled"].partitions, 0.0
        stored = _decoded(self._store.progress)
        if stored and stored.options != self._options:
            self._store.clear()
        stored = stored if stored and self._adopt(stored) else None
        commits = topics.group_commits(self.group)
        for role in STREAMS:
            topic, starts = opened[role], topics.starts(opened[role])
            cached = stored.positions[role] if stored and self._is_same(stored, role) else {}
            # Where the group's offsets have expired, the file still knows them.
            joined = cached | self._committed(role, commits)
            truncations, diverged = (topics.truncations(topic, each) for each in (joined, cached))
            check_unchanged(topics, topic)  # else all of that may be about another topic
            for partition, at in joined.items():
                if partition in truncations:
                    joined[partition] = self._rewound(topic, partition, at, truncations[partition])
                elif at.offset < starts[partition]:
                    self._report_expired(topic, partition, at.offset, starts[partition])
            cached |= {partition: Position(at or 0) for partition, at in diverged.items()}
            cached = {partition: min(at, joined[partition]) for partition, at in cached.items()}
            self.joined[role], self.cached[role] = _in_log(joined, starts), _in_log(cached, starts)

    def commits(self, role: str) -> dict[int, Commit]:
        metadata = msgspec.json.encode(self._checkpoint({})).decode()
        return {partition: Commit(at, metadata) for partition, at in self.cached[role].items()}

    def save(self) -> None:
        self._store.commit(msgspec.json.encode(self._checkpoint(self.cached)))

    def _checkpoint(self, positions: Positions) -> Checkpoint:
        ids = {role: self._topics[role].id for role in (*STREAMS, "labeled")}
        return Checkpoint(self._options, ids, self.partitions, self.seen, positions)

    def _committed(
        self, role: str, commits: dict[tuple[str, int], tuple[Position, str]]
    ) -> dict[int, Position]:
        """Offsets that another program has set have no checkpoint, and are taken as they are."""
        found, topic = {}, self._topics[role]
        for partition in range(topic.partitions):
            if commit := commits.get((topic.name, partition)):
                checkpoint = _decoded(commit[1])
                if checkpoint and checkpoint.options != self._options:
                    self.rival_options = checkpoint.options
                if not checkpoint or (self._adopt(checkpoint) and self._is_same(checkpoint, role)):
                    found[partition] = commit[0]
        return found

    def _adopt(self, checkpoint: Checkpoint) -> bool:
        """Go on from a checkpoint, unless its pairs were other ones or have gone."""
        if checkpoint.options != self._options:
            if self._is_news(checkpoint.options):
                log.warning("join ran with %s before, so it starts again", checkpoint.options)
            return False
        if not self._is_same(checkpoint, "labeled"):
            return False
        self.partitions, self.seen = checkpoint.partitions, max(self.seen, checkpoint.seen)
        return True

    def _is_same(self, checkpoint: Checkpoint, role: str) -> bool:
        topic = self._topics[role]
        if checkpoint.topic_ids[role] != topic.id and self._is_news(topic.id):
            outcome = "it is read from its start"
            if role == "labeled":
                outcome = "every pair that the other two topics still hold is written again"
            self._status.report(
                FaultKind.TOPIC_RECREATED,
                f"{topic.name} is not the topic that was joined before, which was probably deleted "
                f"with all that it held: {outcome}",
            )
        return checkpoint.topic_ids[role] == topic.id

    def _rewound(
        self, topic: Topic, partition: int, at: Position, diverging: int | None
    ) -> Position:
        message = (
            f"{topic.name} partition {partition} was truncated below offset {at.offset}, as by an "
            f"unclean leader election: joining resumes at {diverging or 'its start'}"
        )
        if self._is_news(message):
            self._status.report(FaultKind.OFFSETS_RESET, message)
        return Position(diverging or 0)

    def _report_expired(self, topic: Topic, partition: int, offset: int, start: int) -> None:
        gap = f"offsets {offset} to {start - 1} of {topic.name} partition {partition}"
        if self._is_news(gap):
            self._status.skipped += start - offset
            message = f"{gap} expired before they were joined: raise the topic's retention"
            self._status.report(FaultKind.RECORDS_LOST, message)

    def _is_news(self, event: str) -> bool:
        is_new = event not in self._said
        self._said.add(event)
        return is_new


def _decoded(data: bytes | str | None) -> Checkpoint | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(data or "", type=Checkpoint)
    return None


def _in_log(positions: dict[int, Position], starts: dict[int, int]) -> dict[int, Position]:
    """A position for every partition: the one given, or else the start of its log."""
    kept = {p: at for p, at in positions.items() if at.offset >= starts[p]}
    return {p: kept.get(p, Position(start)) for p, start in starts.items()}
