"""Noticing what happens to the topics under a running service."""

import threading

from stream_nb.errors import MissingTopicError
from stream_nb.kafka.provision import open_topic
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.health import FaultKind
from stream_nb.service.status import Status
from stream_nb.settings import TopicNames
from stream_nb.state.offsets import Position

# Fetches go by name, so what was read is trusted only if the topic's id was checked this recently.
CHECK_ID_EVERY = 0.1  # seconds; less than it takes to delete, make and fill a topic


class TopicChangedError(Exception):
    """A topic has been deleted, made again or given more partitions: the loop must start afresh."""


def check_unchanged(topics: Topics, *in_use: Topic) -> None:
    now = topics.find_all(*(topic.name for topic in in_use))
    if not all(topic.is_still(now.get(topic.name)) for topic in in_use):
        raise TopicChangedError


def find_again(topics: Topics, name: str) -> Topic:
    """Whoever has deleted a topic may be about to make it with other settings, so wait for that."""
    if topic := topics.find(name):
        return topic
    raise MissingTopicError(f"topic {name} has been deleted: make it again, or restart the service")


class TopicWatcher:
    """Remembers the topics through outages, as the snapshot does the labeled one."""

    def __init__(self, names: TopicNames, status: Status) -> None:
        self._names, self._status = names, status
        self._lock = threading.Lock()
        self._ids: dict[str, str] = {}  # by role
        self._ends: dict[str, dict[int, Position]] = {}  # by topic id
        self.recreated: set[str] = set()  # roles

    def open(self, topics: Topics, role: str) -> Topic:
        """The topic with its present settings. It is made only if it has never been seen."""
        if role in self._ids:
            topic = topics.with_settings(find_again(topics, getattr(self._names, role)))
        else:
            topic = open_topic(topics, self._names, role, reading=role == "unlabeled")
        with self._lock:
            before, self._ids[role] = self._ids.get(role, topic.id), topic.id
        if before != topic.id:
            self.recreated.add(role)
            outcome = "it is answered from its start" if role == "unlabeled" else "writing goes on"
            self._status.report(
                FaultKind.TOPIC_RECREATED,
                f"{topic.name} was deleted, with all that it held, and made again: {outcome}",
            )
        return topic

    def check_output(self, topics: Topics, topic: Topic, redo: str = "answer") -> None:
        """Report a truncation of a topic that we write. Only a new leader can bring one."""
        ends = topics.end_positions(topic)
        before = self._ends.get(topic.id, {})
        led_anew = {p: end for p, end in before.items() if end.epoch != ends[p].epoch}
        for partition, offset in topics.truncations(topic, led_anew).items():
            check_unchanged(topics, topic)
            self._status.report(
                FaultKind.RECORDS_LOST,
                f"{topic.name} partition {partition} was truncated, and has lost what was written "
                f"from offset {offset or 0} on: to {redo} again, reset the group's offsets",
            )
        self._ends[topic.id] = ends
