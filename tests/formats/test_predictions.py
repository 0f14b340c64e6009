"""The prediction writer, against the json module."""

import json
import random

import msgpack
import numpy as np
import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import batch
from stream_nb.formats.predictions import Predictor
from stream_nb.model.model import ABSTENTIONS, Model
from stream_nb.settings import PredictionOptions, ReadOptions, Schema
from tests.formats.test_json import random_string, random_value
from tests.model.helpers import trained, values

LABELS = ["plain", 'q"uo\\te', "\0\n", "红😀", "x" * 1000]


@pytest.fixture(scope="module")
def model():
    rng = random.Random(0)
    return trained([{"text": random_string(rng), "label": label} for label in LABELS * 4])


def answers(model, given, locations=None, format="json", **options):
    predictor = Predictor(model.schema, PredictionOptions(**options), ReadOptions(format=format))
    if locations is not None:
        table = np.zeros((batch.TABLE_ROWS, given.size), np.int64)
        table[:2], table[batch.VALUE : batch.VALUE + 2] = locations, given[1:]
        given = batch.ConsumerRecords(given.data, table, {})
    [(_, predictions)] = predictor(model, given)
    return predictions.scores, predictor.encode(predictions)


def expected_answer(record, scores, row, top, keep):
    repeated = ["id", *keep] if keep or record.get("id") is not None else ["text"]
    answer = {name: record[name] for name in repeated if record.get(name) is not None}
    best, chances = scores.best[row], scores.probabilities[row].tolist()
    if best < 0:
        answer |= {"label": None, "reason": ABSTENTIONS[best]}
    else:
        answer |= {"label": scores.classes[best], "probability": near(chances[best])}
    if top and answer.get("reason") != "unknown":
        ranked = sorted(zip(scores.classes, chances, strict=True), key=lambda pair: -pair[1])
        answer["top"] = near(dict(ranked[:top]))
    return answer


def near(value):
    return pytest.approx(value, abs=5.1e-7)


@pytest.mark.parametrize("keep", [(), ("text", 'k"ept')])
@pytest.mark.parametrize(("top", "least"), [(0, 0), (2, 0.6), (99, 0)])
def test_predictions_are_json_lines_that_say_what_was_scored(model, top, least, keep):
    rng = random.Random(top)
    records = [
        {"text": random_string(rng), "id": random_value(rng), 'k"ept': random_value(rng)}
        for _ in range(400)
    ]
    given = ByteStrings.of(
        [json.dumps(each, indent=rng.choice([None, 1])).encode() for each in records]
    )
    places = np.array([[rng.getrandbits(rng.randrange(64)) for _ in records] for _ in range(2)])
    scores, written = answers(model, given, places, top=top, min_probability=least, keep=keep)
    assert written.data.tobytes().split(b"\n") == [*written.tolist(), b""]
    for row, line in enumerate(written.tolist()):
        place = {"partition": places[0, row], "offset": places[1, row], "model": 20}
        assert json.loads(line) == expected_answer(records[row], scores, row, top, keep) | place


def test_a_rejected_record_gets_no_line(model):
    _, written = answers(
        model, ByteStrings.of([b'{"id":1,"text":""}', b"{", b'{"id":3,"text":""}'])
    )
    assert [line and json.loads(line)["id"] for line in written.tolist()] == [1, b"", 3]


def test_an_empty_model_answers_untrained():
    _, written = answers(Model(Schema()), values([{"text": "a"}]), top=3, explain=True)
    assert json.loads(written.tolist()[0]) == {
        "text": "a", "label": None, "reason": "untrained", "model": 0, "explanation": None,
    }  # fmt: skip


def test_msgpack_predictions_hold_what_json_ones_do(model):
    records = [{"text": "a b", "id": 7}, {"text": "红"}, {"text": "ภาษา", "id": [1, {"a": 2}]}]
    _, plain = answers(model, values(records), top=2, explain=True)
    given = ByteStrings.of([msgpack.packb(record) for record in records])
    _, packed = answers(model, given, format="msgpack", top=2, explain=True)
    assert list(map(msgpack.unpackb, packed.tolist())) == list(map(json.loads, plain.tolist()))


def test_with_hashed_features_an_explanation_names_only_its_own_records_words():
    records = [{"word": [f"w{n}"], "label": "ab"[n % 2]} for n in range(600)]
    model = trained(records, Schema.of(8, tokens="word"), weighting="off")
    predictor = Predictor(model.schema, PredictionOptions(explain=True))
    whys = [why for _, some in predictor(model, values(records)) for why in some.explanations]
    named = [{part["feature"] for part in why["contributions"]} - {None} for why in whys]
    assert sum(map(bool, named)) > 300
    assert all(names <= set(record["word"]) for names, record in zip(named, records, strict=True))
