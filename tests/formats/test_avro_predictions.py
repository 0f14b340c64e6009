import io
import json
from random import Random

import fastavro
import pytest

from stream_nb.errors import UsageError
from stream_nb.formats.avro_predictions import AvroPredictor
from stream_nb.formats.predictions import Predictor
from stream_nb.formats.registry import frame_of
from stream_nb.model.model import Model
from stream_nb.settings import PredictionOptions, ReadOptions, Schema
from tests.model.helpers import trained, values

PLAIN_IDS = [None, "", "词\0", 0, -1, 2**62, 2**63 - 1, 1 - 2**63, 0.1, -1e300, True, False]
IDS_AS_JSON = [2**63, 10**19, -(10**30), [1, {"b": None}], {}]
LEARNED = [{"text": text, "label": text[0] * 70} for text in ("pear", "plum", "梨子", "wolf")]


def encoded(predictor, model, records):
    parts = predictor(model, values(records))
    return [value for _, predictions in parts for value in predictor.encode(predictions).tolist()]


@pytest.mark.parametrize("learned", [LEARNED, []], ids=["trained", "untrained"])
@pytest.mark.parametrize(
    "options",
    [{}, {"top": 9, "min_probability": 0.9}, {"keep": ("text", "n"), "top": 1, "explain": True}],
    ids=["plain", "uncertain", "explained"],
)
def test_fastavro_reads_what_the_json_predictions_hold(learned, options):
    model = trained(learned) if learned else Model(Schema())
    random, schemas, options = Random(0), [], PredictionOptions(**options)
    records = [
        {"id": id, "text": text, "n": random.choice(PLAIN_IDS)}
        for id in PLAIN_IDS + IDS_AS_JSON
        for text in ("pear", "l", "?", ["rejected"])
    ]
    avro = AvroPredictor(Schema(), options, ReadOptions(), None, lambda s: schemas.append(s) or 7)
    both = (encoded(each, model, records) for each in (avro, Predictor(Schema(), options)))
    schema = fastavro.parse_schema(json.loads(schemas[0]))
    for value, line in zip(*both, strict=True):
        assert value[:5] == (frame_of(7) if line else b"")
        if line:
            read = fastavro.schemaless_reader(rest := io.BytesIO(value[5:]), schema)
            expected = dict.fromkeys(read) | json.loads(line)
            if expected["id"] in IDS_AS_JSON:
                expected["id"] = json.dumps(expected["id"])
            assert (json.dumps(read), rest.read()) == (json.dumps(expected), b"")


def test_two_fields_with_one_name_in_avro_are_refused():
    with pytest.raises(UsageError, match="a_b is taken"):
        AvroPredictor(Schema(), PredictionOptions(keep=("a.b", "a_b")), ReadOptions(), None, len)
