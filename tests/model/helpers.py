"""Seeded records of every kind, and short ways through the batch path."""

import base64
import io
import json
import random

import numpy as np
from PIL import Image

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.formats.predictions import Predictor
from stream_nb.model.model import Model
from stream_nb.settings import KINDS, PredictionOptions, ReadOptions, Schema, ScoringOptions

SCHEMAS = {kind: Schema.of(**{kind: kind}) for kind in KINDS}
TABLE = {"category": ["category", "colour"], "number": ["number", "width", "depth"]}
SCHEMAS["table"] = Schema.of(**TABLE)
SCHEMAS["all"] = Schema.of(**{kind: kind for kind in KINDS} | TABLE)
WORDS = [*"红烧肉鱼数据库", "kafka", "stream", "Noodles", "naïve", "дом", "!", *map(str, range(40))]
_OFTEN_MISSING = "text", "tokens", "image", "category", "number"


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def random_records(count, seed=0, labels="abc"):
    """Each has a field of every kind, named after it and sometimes missing, and a label.

    The other fields of TABLE tell the label only together: `colour` with `depth`, and `width` with
    `number`.
    """
    rng, other, records = random.Random(seed), random.Random(~seed), []
    for _ in range(count):
        at = rng.randrange(len(labels))
        words = [WORDS[int(rng.expovariate(0.15) + 3 * at) % len(WORDS)] for _ in range(8)]
        record = {
            "text": " ".join(words[: rng.randint(1, 8)]),
            "tokens": words[rng.randrange(8) :],
            "category": f"v{rng.randrange(90) + at if rng.random() < 0.5 else at}",
            "number": rng.gauss(at, 1.5),
            "image": png([[rng.randrange(60) + 9 * at for _ in range(4)] for _ in range(4)]),
        }
        record |= {
            "colour": f"c{(shade := other.randrange(3))}",
            "width": (at - 1) * (record["number"] - at) + other.gauss(0, 0.3),
            "vector": [other.gauss(element == at, 1) for element in range(5)],
            "date": other.randrange(10**4) * 86_400 + other.randrange(at, at + 4) * 3600,
            "depth": (shade + at) % 3 if other.random() < 0.7 else other.choice([1, 7.3, ""]),
        }
        if rng.random() < 0.3:
            record[rng.choice(_OFTEN_MISSING)] = ""
        if other.random() < 0.1:
            record[other.choice(["vector", "date"])] = ""
        records.append(record | {"label": labels[at]})
    return records


def values(records):
    return ByteStrings.of([json.dumps(record).encode() for record in records])


def decoded(schema, records, **options):
    return RecordDecoder(schema, ReadOptions(**options))(values(records))


def teach(model, records, batch=None):
    for start in range(0, len(records), batch or len(records) or 1):
        labeled = decoded(model.schema, records[start : batch and start + batch])
        assert not labeled.errors.any()
        model.learn(labeled.examples)
    return model


def trained(records, schema=SCHEMAS["text"], batch=None, **scoring):
    return teach(Model(schema, ScoringOptions(**scoring)), records, batch)


def scored(model, records, **options):
    predictor = Predictor(model.schema, PredictionOptions(**options))
    return predictor.predict(model, predictor.decoder(values(records), predictor.options.explain))


def probabilities(model, records):
    return scored(model, records).scores.probabilities


def features_of(model, records):
    return decoded(model.schema, records).features


def retracted(records):
    return [record | {"_weight": -record.get("_weight", 1)} for record in records]
