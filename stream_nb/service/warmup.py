"""Compile or load the kernels now, so that no compile falls inside a group session.

`python -m stream_nb.service.warmup` compiles all of them, for an image to keep.
"""

import msgspec

from stream_nb.kafka import incoming, outgoing
from stream_nb.kafka.topics import Topic
from stream_nb.model.model import Model
from stream_nb.records.labeled import LabeledReader
from stream_nb.records.unlabeled import Answerer
from stream_nb.records.values import ByteStrings
from stream_nb.settings import KINDS, Field, PredictionOptions, ReadOptions, Schema

_PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def warm_up(kinds: set[str], format: str) -> None:
    schema = Schema(tuple(Field(kind, kind) for kind in sorted(kinds)))
    rows = [
        {
            "text": f"… {n}",
            "tokens": "a",
            "category": "a",
            "number": n,
            "label": n % 2,
            "_weight": 1,
        }
        | ({"image": _PIXEL} if n < 2 or kinds == {"image"} else {})
        for n in range(64)
    ]
    values = ByteStrings.of_lines(msgspec.json.Encoder().encode_lines(rows))
    (batch,) = outgoing.pack(Topic("", "", 1), 0, outgoing.Outgoing.of_values(values))
    batch.set_producer_state(0, 0, 0, False)
    (records,) = incoming.unpack([incoming.survey(0, batch.buffer(), 0, ())])
    model = Model(schema)
    examples = LabeledReader(schema, ReadOptions())(records.values).examples
    model.learn(examples)
    model = Model.of(model.export(), model.scoring)
    model.digest()
    model.fit_weights()
    answerer = Answerer(schema, PredictionOptions(), format)
    for _, scored in answerer(model, values):
        answerer.write(scored, records.places)


if __name__ == "__main__":
    import importlib.util

    warm_up(set(KINDS) - (set() if importlib.util.find_spec("PIL") else {"image"}), "text")
