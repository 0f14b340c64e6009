"""Two numbers by which a monitor can tell that replicas disagree."""

import hashlib
from typing import NamedTuple, Self

from stream_nb.state import Snapshot

_DIGITS = 12  # hexadecimal ones; a metric's float holds them exactly


class Fingerprint(NamedTuple):
    """Replicas whose `offsets` are equal must have equal digests."""

    offsets: int
    digest: int

    @classmethod
    def of(cls, snapshot: Snapshot, group: str) -> Self | None:
        """None while catching up, when compaction decides what the offsets have given."""
        offsets, window = snapshot.offsets, snapshot.coverage.window
        if offsets.catching_up or not offsets.topic_id:
            return None
        ends = sorted((index, at.offset) for index, at in offsets.positions.items() if at.offset)
        place = repr((group, offsets.topic_id, ends, window and int(window.newest)))
        hashes = hashlib.sha256(place.encode()).hexdigest(), snapshot.statistics.digest()
        return cls(*(int(each[:_DIGITS], 16) for each in hashes))
