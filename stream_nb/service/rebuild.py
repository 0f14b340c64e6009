"""What `replay` decides: which offsets to count, and whether the result may replace a snapshot."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from stream_nb.errors import BrokerError, SnapshotError, UsageError
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.counting import bridge_gaps, check_topic
from stream_nb.service.replay import Progress, Recount, Workers, less, size_of, spans_of
from stream_nb.settings import Overrides
from stream_nb.snapshot import Origin, Snapshot

Watch = Callable[[int], AbstractContextManager[Progress]]  # given the number of offsets to read


@dataclass(frozen=True)
class Rebuild:
    cluster: Cluster
    topic: str
    workers: Workers
    watch: Watch
    partitions: tuple[int, ...] = ()
    until: float | None = None
    accept_gap: bool = False
    force: bool = False

    def check(self, stored: Snapshot, choices: Overrides) -> str:
        """The digest of the offsets that a snapshot covers, counted afresh."""
        choices.check_against(stored.contents.schema)
        if stored.origin.files:
            raise SnapshotError("the snapshot holds counts from files, which no replay can match")
        with Topics(self.cluster) as topics:
            topic = self._find(topics)
            check_topic(stored.origin, topic)
            starts, ends = topics.starts(topic), topics.written(topic)
        spans = spans_of(stored.origin)
        for partition, start, end in spans:
            if start < starts.get(partition, 0) or end > ends.get(partition, 0):
                raise SnapshotError(
                    f"cannot check: the log has a gap, and no longer holds all of offsets {start} "
                    f"to {end - 1} of {topic.name} partition {partition}"
                )
        origin = Origin(topic.name, topic.id)
        recount = Recount(self.cluster, origin, stored.contents.schema, choices.rules(stored.rules))
        with self.watch(size_of(spans)) as progress:
            return self.workers.count(recount, spans, progress).digest()

    def run(self, stored: Snapshot | None, choices: Overrides) -> Snapshot:
        schema = choices.schema(stored.contents.schema if stored else None)
        rules = choices.rules(stored.rules if stored else None)
        guarded = stored if stored and stored.contents.records and not self.force else None
        if guarded and (self.partitions or self.until is not None):
            raise _kept("a partial replay knows less")
        origin = self._extent(guarded.origin if guarded else None)
        recount = Recount(self.cluster, replace(origin, offsets={}), schema, rules)
        spans = spans_of(origin)
        with self.watch(size_of(spans)) as progress:
            model = self.workers.count(
                recount, spans_of(guarded.origin) if guarded else spans, progress
            )
            if guarded:
                # Counted apart, since new records would hide old ones that compaction removed.
                if model.records < guarded.contents.records:
                    raise _kept(
                        f"it has learned {guarded.contents.records:,} records and the same "
                        f"offsets now give {model.records:,} (compaction, or other options)"
                    )
                if rest := less(spans, guarded.origin):
                    model.merge(self.workers.count(recount, rest, progress).export())
        if len(model.statistics.classes) > rules.max_classes:
            raise SnapshotError(
                f"{self.topic} has more than {rules.max_classes:,} classes: raise --max-classes, "
                "or list the real ones with --classes"
            )
        model.fit_weights()
        return Snapshot(
            model.export(), rules, origin, model.weights, stored.python if stored else {}
        )

    def _extent(self, known: Origin | None) -> Origin:
        """The offsets to count, which must hold all that is `known`."""
        with Topics(self.cluster) as topics:
            topic = self._find(topics)
            starts = topics.starts(topic)
            ends = topics.ends(topic) if self.until is None else topics.at_time(topic, self.until)
        for partition in set(self.partitions) - set(starts):
            raise UsageError(f"{topic.name} has partitions 0 to {len(starts) - 1}, not {partition}")
        starts = {partition: starts[partition] for partition in self.partitions or starts}
        offsets = {p: ((start, max(start, ends[p])),) for p, start in starts.items()}
        origin = Origin(topic.name, topic.id, offsets)  # type: ignore[arg-type]
        if known and known.files:
            raise _kept("it holds counts from files")
        if known and known.topic_id != topic.id:
            raise _kept(f"it was learned from another topic, with id {known.topic_id}")
        if known and not origin.covers(known):
            raise _kept("the log has a gap, and no longer holds all that it has learned")
        bridge_gaps(known or Origin(topic.name), starts, self.accept_gap or self.force)
        return origin

    def _find(self, topics: Topics) -> Topic:
        if topic := topics.find(self.topic):
            return topic
        raise BrokerError(f"there is no topic {self.topic}: check --name, or send records first")


def _kept(why: str) -> SnapshotError:
    return SnapshotError(
        f"the snapshot was kept, because {why}: replay into another --model, or use --force"
    )
