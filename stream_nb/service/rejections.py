"""Records for the rejected topic: the same bytes, keyed by where they came from."""

from collections.abc import Callable

import numpy as np

from stream_nb.features import problems
from stream_nb.jit import Int32s
from stream_nb.kafka.incoming import Records
from stream_nb.kafka.outgoing import Batch, Outgoing, encode_headers, pack_beside
from stream_nb.kafka.topics import Topic
from stream_nb.records.values import ByteStrings


def pack_rejections(
    topic: Topic, source: str, records: Records, found: Int32s, message: Callable[[int], str]
) -> list[Batch]:
    """`records` all have a problem in `found`. One too large for the topic goes with no bytes."""
    keys = ByteStrings.of(_places(source, records))
    kinds, which = np.unique(found, return_inverse=True)
    reasons = [
        [("reason", message(kind)), ("code", problems.reason(kind))] for kind in kinds.tolist()
    ]
    cut = [[*reason, ("omitted", "the record is too large for this topic")] for reason in reasons]
    headers = ByteStrings.of([encode_headers(each) for each in reasons + cut])
    data, starts, ends = records.values
    # A null would be a tombstone, which compaction removes.
    whole = Outgoing(keys, ByteStrings(data, starts, np.maximum(starts, ends)), headers.take(which))
    large = whole.too_large(topic)
    whole.values.ends[large] = starts[large]
    fitting = whole._replace(headers=headers.take(which + len(kinds) * large))
    return pack_beside(topic, records.places[0], fitting)


def answer_keys(topic: Topic, source: str, records: Records) -> ByteStrings:
    """The records' own keys. Where the topic insists on one, a rejection's key fills in."""
    keys = records.keys
    if not topic.compacted or (keys.ends >= keys.starts).all():
        return keys
    choices = zip(keys.tolist(), _places(source, records), keys.ends < keys.starts, strict=True)
    return ByteStrings.of([place if null else own for own, place, null in choices])


def _places(source: str, records: Records) -> list[bytes]:
    name, places = source.encode(), zip(*records.places.tolist(), strict=True)
    return [b"%s:%d:%d" % (name, partition, offset) for partition, offset in places]
