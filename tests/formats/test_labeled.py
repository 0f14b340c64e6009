"""Labeled records in each format, and at each stated limit."""

import base64
import io
import json
import random

import msgpack
import numpy as np
import pytest
from PIL import Image

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import UsageError
from stream_nb.formats import reasons as codes
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.model.model import Model
from stream_nb.settings import ReadOptions, Schema
from stream_nb.state.model_state import first_past_class_limit
from tests.formats.test_json import mutated
from tests.model.helpers import SCHEMAS, random_records, trained, values


def read(records, schema=SCHEMAS["all"], **rules):
    """The model that the records make, and each one's reason for rejection, or None."""
    model, reader = Model(schema), RecordDecoder(schema, ReadOptions(**rules))
    encoded = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in records]
    batch = reader(ByteStrings.of(encoded))
    model.learn(batch.examples)
    found = batch.errors
    assert model.records == (found == 0).sum()
    return model, [codes.name(each) if each else None for each in found.tolist()]


def reasons(*changes, **rules):
    return read([{"category": "c", "label": "a"} | change for change in changes], **rules)[1]


def test_msgpack_counts_as_json_does_with_images_as_bytes():
    records = random_records(30)
    packed = [msgpack.packb(r | {"image": base64.b64decode(r["image"])}) for r in records]
    assert read(packed, format="msgpack")[0].digest() == read(records)[0].digest()


def test_mutated_msgpack_is_learned_or_rejected_as_if_alone():
    rng, schema = random.Random(0), Schema.of(text="text", tokens="tokens", number="number")
    packed = [msgpack.packb(record | {"image": None}) for record in random_records(30)]
    records = [mutated(rng, rng.choice(packed)) for _ in range(3000)]
    model, found = read(records, schema, format="msgpack")
    good = [record for record, reason in zip(records, found, strict=True) if not reason]
    assert 0 < len(good) < len(records)
    assert read(good, schema, format="msgpack")[0].digest() == model.digest()


def test_bare_lines_count_as_json_does():
    lines = ["红烧肉\tfood", "\ufeff two\twords \t IT\r\n", "no label", "word\t", "\tfood"]
    model, found = read([*map(str.encode, lines), b"\xff\tx"], Schema(), format="text")
    assert found == [None, None, "no_label", "no_label", "no_fields", "not_utf8"]
    same = [{"text": "红烧肉", "label": "food"}, {"text": "two\twords", "label": "IT"}]
    assert model.digest() == trained(same).digest()


def test_bare_lines_hold_fields_in_the_order_given():
    schema = Schema.of(number="n", category=["z", "a"])
    model, _ = read([b"1.5\tx\ty\tL", b"2\t\tq\tL", b"3\tL"], schema, format="text")
    same = [{"n": 1.5, "z": "x", "a": "y"}, {"n": 2, "a": "q"}, {"n": 3}]
    assert model.digest() == trained([each | {"label": "L"} for each in same], schema).digest()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"category": None}, "no_fields"),
        ({"label": None}, "no_label"),
        ({"label": ""}, "no_label"),
        ({"label": ["a"]}, "bad_label"),
        ({"_was": {}}, "bad_label"),
        ({"_weight": 1.5}, "bad_weight"),
        ({"_weight": "many"}, "bad_weight"),
        ({"_weight": True}, "bad_weight"),
        ({"text": ["a"]}, "bad_value"),
        ({"category": {}}, "bad_value"),
        ({"tokens": [1]}, "bad_tokens"),
        ({"tokens": {"a": -1}}, "bad_tokens"),
        ({"tokens": {"a": 0.5}}, "bad_tokens"),
        ({"number": "ten"}, "bad_number"),
        ({"number": [1]}, "bad_number"),
        ({"image": "bm90IGFuIGltYWdl"}, "bad_image"),
    ],
)
def test_a_bad_value_is_rejected_alone_and_counts_for_nothing(change, reason):
    good = random_records(2)
    model, found = read([good[0], {"category": "c", "label": "z"} | change, good[1]])
    assert found == [None, reason, None]
    assert model.digest() == read(good)[0].digest()


def test_classes_reject_other_labels_in_either_half_of_a_correction():
    found = reasons({"_was": "b"}, {"label": "c"}, {"_was": "c"}, classes=("a", "b"))
    assert found == [None, "other_class", "other_class"]


def test_the_class_limit_names_the_first_record_past_it():
    reader = RecordDecoder(Schema(), ReadOptions(max_classes=3))
    changes = [{"label": "b"}, {"label": "x", "_weight": 0}, {"label": "a", "_was": "c"}]
    examples = reader(
        values([{"text": "t"} | each for each in [*changes, {"label": "d"}]])
    ).examples
    assert first_past_class_limit(examples, {"a"}, 3) == 3
    assert first_past_class_limit(examples, {"a", "z"}, 3) == 2
    assert first_past_class_limit(examples, {"a", "b", "c", "d"}, 3) is None


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("limit", "change", "reason"),
    [
        (limits.NESTING, lambda n: {"extra": nested(n - 1)}, "too_deep"),
        (limits.CHARACTERS, lambda n: {"text": "é".ljust(n)}, "too_long"),
        (limits.TOKENS, lambda n: {"tokens": {"a": n - 1, "b": 1}}, "too_many_tokens"),
        (limits.TOKENS, lambda n: {"tokens": [""] * n}, "too_many_tokens"),
        (limits.WEIGHT, lambda n: {"_weight": n}, "bad_weight"),
        (limits.WEIGHT, lambda n: {"_weight": -n}, "bad_weight"),
        (limits.LABEL_BYTES, lambda n: {"label": "é".ljust(n - 1, "x")}, "bad_label"),
    ],
)
def test_a_record_at_a_limit_is_learned_and_one_past_it_is_rejected(limit, change, reason):
    assert reasons(change(limit), change(limit + 1)) == [None, reason]


def test_numbers_are_limited_on_both_sides():
    past = float(np.nextafter(limits.NUMBER, np.inf))
    numbers = [limits.NUMBER, -limits.NUMBER, 5e-324, past, -past, 10**400]
    assert reasons(*({"number": each} for each in numbers)) == [None] * 3 + ["bad_number"] * 3


def test_records_are_limited_in_size():
    record = b'{"text":"a","label":"b"}'.ljust(limits.RECORD_BYTES)
    assert read([record, record + b" "])[1] == [None, "too_large"]


def test_deep_msgpack_is_rejected():
    records = [b"\x81\xa1x" + b"\x91" * depth + b"\0" for depth in (limits.NESTING, 100_000)]
    assert read(records, format="msgpack")[1] == ["too_deep"] * 2


def test_images_are_limited_in_pixels():
    file = io.BytesIO()
    Image.new("1", (10_000, limits.PIXELS // 10_000 + 1)).save(file, "PNG")
    assert reasons({"image": base64.b64encode(file.getvalue()).decode()}) == ["too_many_pixels"]


def test_fields_and_classes_are_limited():
    names = [f"f{at}" for at in range(limits.FIELDS + 1)]
    record = dict.fromkeys(names, "word") | {"label": "a"}
    assert read([record], Schema.of(text=names[1:]), max_classes=limits.CLASSES)[1] == [None]
    with pytest.raises(UsageError, match="1,001 fields"):
        Schema.of(text=names)
    with pytest.raises(UsageError, match="max classes"):
        ReadOptions(max_classes=limits.CLASSES + 1)
