"""The four topics of join, by their roles."""

import logging

from stream_nb.errors import BrokerError
from stream_nb.jobs.join.progress import STREAMS
from stream_nb.jobs.join.settings import JoinNames, JoinSettings
from stream_nb.kafka.provision import check_name, open_topic
from stream_nb.kafka.topics import Topic, Topics
from stream_nb.service.watcher import find_again
from stream_nb.settings import ReadOptions

_ROLES = "labeled", *STREAMS, "rejected"

log = logging.getLogger(__name__)


def open_topics(topics: Topics, settings: JoinSettings) -> dict[str, Topic]:
    """At the start: make those that are missing, and warn of settings that lose pairs."""
    names = settings.names
    for role in _ROLES:  # refuse a mistyped topic before any other is made
        check_name(topics, names, role, reading=role in STREAMS)
    opened = {}
    for role in _ROLES:
        options = ReadOptions(keyed=True) if role == "labeled" else None
        opened[role] = open_topic(topics, names, role, role in STREAMS, options)
        _check_compacted(opened["labeled"])
    if opened["labeled"].assumed:
        log.warning("%s must be compacted, which this account may not check", names.labeled)
    for name in names.unlabeled, names.labels:
        own = topics.settings(name)
        retention = int(own.get("retention.ms", -1))
        if 0 <= retention < 1000 * settings.label_wait and "delete" in own["cleanup.policy"]:
            log.warning(
                f"{name} has retention.ms={retention}, which is less than --label-wait, so "
                f"{settings.state} could not be filled again if it were lost"
            )
    return opened


def find_topics(topics: Topics, names: JoinNames) -> dict[str, Topic]:
    """Later on: with their present settings. One that has been deleted is waited for."""
    found = {
        role: topics.with_settings(find_again(topics, getattr(names, role))) for role in _ROLES
    }
    _check_compacted(found["labeled"])
    return found


def _check_compacted(labeled: Topic) -> None:
    if not (labeled.compacted or labeled.assumed):
        raise BrokerError(
            f"{labeled.name} is not compacted, and a model that is not keyed would count an input "
            "once for each of its labels: give another --labeled-topic, which join then makes, or "
            "set cleanup.policy=compact if all its records have keys"
        )
