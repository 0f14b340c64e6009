"""Opening a deployment's topics: which may be made, and which settings lose records."""

import difflib
import logging
from dataclasses import replace

from stream_nb.errors import BrokerError
from stream_nb.kafka.topics import KEYED, LABELED, REJECTED, Topic, Topics
from stream_nb.settings import BUCKETS, Overrides, ReadOptions, TopicNames

_SETTINGS = {"labeled": LABELED, "rejected": REJECTED}
_SPARE_RETENTION = 7 * 86_400_000  # milliseconds; the window stands still through a silence
_TYPO = 2  # characters

log = logging.getLogger(__name__)


def open_topic(
    topics: Topics, names: TopicNames, role: str, reading: bool, options: ReadOptions | None = None
) -> Topic:
    """Find the topic that has this role, or else make it. `options` are a labeled topic's."""
    check_name(topics, names, role, reading)
    settings = _SETTINGS.get(role)
    if options and options.keyed:
        settings = KEYED
    elif options and (size := options.window_size):
        settings = LABELED | {"retention.ms": str(2 * size.length + _SPARE_RETENTION)}
    return topics.ensure(getattr(names, role), settings)


def is_compacted(topics: Topics, name: str) -> bool:
    """False too if there is no such topic, or the account may not read its settings."""
    return bool((topic := topics.find(name)) and topics.with_settings(topic).compacted)


def for_new_model(overrides: Overrides, topics: Topics, labeled: str) -> Overrides:
    """A new model on a compacted topic is keyed, unless it is told otherwise."""
    if overrides.keyed is None and is_compacted(topics, labeled):
        log.info("%s is compacted, so only the latest record of each key counts", labeled)
        return replace(overrides, keyed=True)
    return overrides


def check_name(topics: Topics, names: TopicNames, role: str, reading: bool) -> None:
    """Refuse to make a topic that was named on its own, if its name is probably a mistake.

    One to be read should exist. One to be written may be new, unless it is nearly another's name.
    """
    name = getattr(names, role)
    if name == f"{names.name}.{role}" or topics.find(name):
        return
    own = names.labeled, names.unlabeled, names.predictions, names.rejected
    others = [each for each in topics.names() if each not in own]
    if reading or any(_is_typo(name, each) for each in others):
        raise missing_topic(name, others, f"check --{role}-topic, or create it")


def missing_topic(name: str, others: list[str], remedy: str) -> BrokerError:
    by_folded = {each.lower(): each for each in others}
    near = [by_folded[each] for each in difflib.get_close_matches(name.lower(), by_folded)]
    hint = f" (near matches: {', '.join(near)})" * bool(near)
    return BrokerError(f"there is no topic {name}{hint}: {remedy}")


def _is_typo(name: str, other: str) -> bool:
    """
    >>> _is_typo("Reveiws", "reviews"), _is_typo("a.in", "a.out"), _is_typo("unlabeled", "labeled")
    (True, False, False)
    """
    name, other = name.lower(), other.lower()
    if abs(len(name) - len(other)) > _TYPO or ("unlabel" in name) != ("unlabel" in other):
        return False
    shared = sum(
        each.size for each in difflib.SequenceMatcher(None, name, other).get_matching_blocks()
    )
    return max(len(name), len(other)) - shared <= min(_TYPO, len(name) // 3)


def warn_of_loss(topics: Topics, labeled: str, options: ReadOptions) -> None:
    """A topic that is already there is its owner's to change."""
    settings, keyed, size = LABELED | topics.settings(labeled), options.keyed, options.window_size
    if "compact" in settings["cleanup.policy"] and not keyed:
        log.warning(
            "%s is compacted, so a replay will lose all but the last record of each key: "
            "set cleanup.policy=delete, or give --keyed",
            labeled,
        )
    for limit in ("retention.ms", "retention.bytes"):
        if int(settings[limit]) >= 0 and "delete" in settings["cleanup.policy"]:
            loss = "a replay will lose older records: set it to -1"
            if size and limit == "retention.ms":
                # The window reaches back one bucket more than its length.
                if int(settings[limit]) >= size.start(BUCKETS + 1):
                    continue
                loss = f"a replay will lose part of the window: raise it to {2 * size.length}"
            elif keyed:
                loss = "a restart will lose older keys: set cleanup.policy=compact"
            log.warning("%s has %s=%s, so %s", labeled, limit, settings[limit], loss)
    replicas, safe = topics.replication_factor(labeled), topics.safe_replication_factor()
    if replicas < safe:
        log.warning(
            f"{labeled} has a replication factor of {replicas}, so a failed broker can lose its "
            f"records: raise it to {safe}"
        )
    if replicas > 1 and settings.get("unclean.leader.election.enable") == "true":
        log.warning(
            f"{labeled} allows unclean leader elections, which lose records: "
            "set unclean.leader.election.enable=false"
        )
