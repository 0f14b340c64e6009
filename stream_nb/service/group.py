"""Where a replica goes on after each join, whatever has happened to the topic or the group."""

import logging

from stream_nb.kafka.reader import Commit
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.health import Fault, FaultKind
from stream_nb.service.loop import Loop
from stream_nb.service.watcher import check_unchanged
from stream_nb.state.offsets import Position

_REBALANCE_PAUSE = 0.2  # seconds for the leader to hear of new partitions

log = logging.getLogger(__name__)


class GroupOffsets:
    """In doubt it goes back, since a record that is answered twice is better than one skipped."""

    def __init__(self, loop: Loop, topics: Topics, source: Topic, predictions: Topic) -> None:
        self._loop, self._status, self._group = loop, loop.status, loop.settings.names.group
        self._topics, self._source, self._predictions = topics, source, predictions

    def resume(self, committed: dict[int, Commit | None]) -> dict[int, Commit] | None:
        """Where each assigned partition goes on, or None if the group must rebalance first."""
        topics, source = self._topics, self._source
        if not self._is_fully_assigned():
            check_unchanged(topics, source)
            self._loop.stop.wait(_REBALANCE_PAUSE)
            return None
        # Kafka deletes a topic's offsets with it, but a commit that was under way can come later.
        positions = {
            partition: commit.position
            for partition, commit in committed.items()
            if commit and commit.topic_id in (source.id, "")
        }
        starts, truncations = topics.starts(source), topics.truncations(source, positions)
        has_lost_offsets = bool(committed) and not positions and self._has_lost_offsets(committed)
        check_unchanged(topics, source)  # else all of that may be about another topic
        if has_lost_offsets:
            self._status.report(
                FaultKind.OFFSETS_RESET,
                f"group {self._group} has no offsets for {source.name}, though "
                f"{self._predictions.name} holds predictions: the group was deleted, has expired "
                "or is new, or the topic was made again. Answering starts from the oldest record, "
                "so predictions may repeat",
            )
        for partition, position in positions.items():
            if partition in truncations:
                positions[partition] = self._rewind(partition, position, truncations[partition])
            elif position.offset < starts[partition]:
                self._report_expired(partition, position.offset, starts[partition])
        if unstamped := [p for p, commit in committed.items() if commit and not commit.topic_id]:
            log.info("going on from offsets that another program set, in partitions %s", unstamped)
        self._loop.watcher.recreated.discard("unlabeled")
        kept = {p: at for p, at in positions.items() if at.offset >= starts[p]}
        return {p: Commit(kept.get(p, Position(starts[p])), source.id) for p in committed}

    def _is_fully_assigned(self) -> bool:
        """A static member that returns gets its old partitions, with no rebalance (KIP-814)."""
        source, members = self._source, self._topics.members(self._source, self._group)
        hosts = sorted({each.host for each in members if each.partitions and not each.is_static})
        message = (
            f"another program, at {', '.join(hosts)}, reads {source.name} in group {self._group}, "
            "and what it takes is never answered: give one of the two another group"
        )
        self._status.set_fault("group", Fault(FaultKind.GROUP_SHARED, message) if hosts else None)
        return {p for each in members for p in each.partitions} == set(range(source.partitions))

    def _has_lost_offsets(self, committed: dict[int, Commit | None]) -> bool:
        """Offsets are committed at the first join, before any prediction is written."""
        topics, source = self._topics, self._source
        if "unlabeled" in self._loop.watcher.recreated:
            return False  # which has been reported
        return (
            any(topics.high_watermarks(self._predictions).values())
            and topics.starts(source) != topics.high_watermarks(source)
            and (any(committed.values()) or not topics.group_offsets(source, self._group))
        )

    def _rewind(self, partition: int, position: Position, diverging: int | None) -> Position:
        place = f"{self._source.name} partition {partition}"
        if diverging is None:
            message = (
                f"the group's offset {position.offset} is past the end of {place}. Answering "
                "starts from the oldest record, so predictions may repeat"
            )
        else:
            message = (
                f"{place} was truncated, as by an unclean leader election: it has lost offsets "
                f"{diverging} to {position.offset - 1}, and answering resumes at {diverging}"
            )
        self._status.report(FaultKind.OFFSETS_RESET, message)
        return Position(diverging or 0)

    def _report_expired(self, partition: int, offset: int, start: int) -> None:
        gap = f"offsets {offset} to {start - 1} of {self._source.name} partition {partition}"
        self._status.skipped += start - offset
        if self._loop.settings.accept_gap:
            log.warning("going on without %s", gap)
        else:
            self._status.report(
                FaultKind.RECORDS_LOST,
                f"{gap} expired before they were answered: raise the topic's retention, or allow "
                "such gaps with --accept-gap",
            )
