"""`python -m stream_nb.jobs.warmup` compiles the kernels of join and retract, for an image."""

import tempfile
from pathlib import Path

from stream_nb.byte_strings import ByteStrings
from stream_nb.jobs.join.ids import IdReader
from stream_nb.jobs.join.pairs import Joiner, Pairs
from stream_nb.jobs.join.store import Store
from stream_nb.jobs.selection import Condition, Selection
from stream_nb.kafka import incoming, outgoing
from stream_nb.kafka.topics import Topic
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.settings import ReadOptions, Schema


def warm_up() -> None:
    """Take one record, as both an input and its label, all the way through."""
    topic, values = Topic("", "", 1), ByteStrings.of([b'{"id": 1, "label": "a"}'])
    (batch,) = outgoing.pack(topic, 0, ProducerRecords.of_values(values))
    batch.set_producer_state(0, 0, 0, False)
    (records,) = incoming.unpack([incoming.find_batches(0, batch.buffer(), 0, ())])
    Selection(Condition(where=(("id", "1"),)), Schema(), ReadOptions(), None).add(records)
    ids = IdReader("id", ReadOptions(), None)
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "state")) as store:
        joiner = Joiner(store, 1)
        list(joiner.add_inputs(ids.inputs(records).records, 0))
        for outcome in joiner.add_labels(ids.labels(records).records, 0, 0):
            if isinstance(outcome, Pairs):
                outgoing.pack_by_key(topic, outcome.records)


if __name__ == "__main__":
    warm_up()
