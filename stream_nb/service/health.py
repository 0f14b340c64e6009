"""What can be wrong with a service. Probes, metrics, the log and the page all tell it from here."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from stream_nb.errors import MissingTopicError, OutageError, RegistryOutageError

# How many rejections in a row show that the options do not fit the records:
_AFTER_ACCEPTING = 100  # once this run has accepted a record
_AFTER_RESTART = 10  # if only an earlier run has; and where none ever has, one is enough


class FaultKind(Enum):
    """The worst come first. Each name is a value of the `fault` metric's label."""

    TOPIC_MISSING = "No topic", False
    ALL_REJECTED = "All rejected", False
    HALTED = "Halted", False
    RECORDS_LOST = "Records lost", False
    GROUP_SHARED = "Group shared", False
    STUCK = "Stuck", False
    # In these the model is sound, and no record is lost.
    KAFKA_OUTAGE = "No Kafka", True
    REGISTRY_OUTAGE = "No schema registry", True
    OFFSETS_RESET = "Offsets reset", True
    TOPIC_RECREATED = "Topic made again", True
    SNAPSHOT_UNUSABLE = "Snapshot unusable", True
    SNAPSHOT_CONFLICT = "Snapshot not saved", True
    STORE_OUTAGE = "No snapshot store", True

    def __init__(self, title: str, stays_ready: bool) -> None:
        self.title, self.stays_ready = title, stays_ready


class Fault(NamedTuple):
    kind: FaultKind
    message: str  # the reason, and the remedy if there is one

    @property
    def summary(self) -> str:
        return self.kind.title.lower()

    @classmethod
    def of_outage(cls, loop: str, error: OutageError) -> Fault:
        if isinstance(error, MissingTopicError):
            return cls(FaultKind.TOPIC_MISSING, str(error))
        of_registry = isinstance(error, RegistryOutageError)
        kind = FaultKind.REGISTRY_OUTAGE if of_registry else FaultKind.KAFKA_OUTAGE
        return cls(kind, f"{loop} is interrupted: {error}")


@dataclass
class RejectionStreak:
    """The records of one topic that have been rejected since the last one that was accepted."""

    accepted: bool = False  # whether this run has accepted any
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)  # by name and message
    values: list[bytes] = field(default_factory=list)  # the first few, from which to give advice

    def end(self) -> None:
        self.accepted, self.reasons, self.values = True, Counter(), []

    def commonest_reason(self, accepted_before: bool) -> str | None:
        """None unless the streak is too long to be a few bad records."""
        reasons, enough = dict(self.reasons), 1
        if self.accepted or accepted_before:
            enough = _AFTER_ACCEPTING if self.accepted else _AFTER_RESTART
            # To leave classes out is what --classes is for.
            reasons = {why: count for why, count in reasons.items() if why[0] != "other_class"}
        return max(reasons, key=reasons.__getitem__)[1] if sum(reasons.values()) >= enough else None
