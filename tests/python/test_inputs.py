"""Whatever holds the records, they count as they would on a topic."""

import base64
import io
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from stream_nb import NaiveBayes
from stream_nb.classifier import learner
from stream_nb.errors import InputError
from stream_nb.formats import python
from stream_nb.settings import KINDS, Schema
from tests.model.helpers import SCHEMAS, png, random_records, trained

RECORDS = random_records(60)
TEXTS, LABELS = [r["text"] for r in RECORDS], [r["label"] for r in RECORDS]
ALL = {kind: SCHEMAS["all"].named(kind) for kind in KINDS}


def taught(xs, ys=None, **options):
    model = NaiveBayes(**options)
    model.learn_many(xs, ys)
    return model


@pytest.mark.parametrize(
    "holder",
    [
        list, tuple, iter, np.array, pd.Series,
        lambda items: list(np.array(items)),
        lambda items: np.array(items, object),
        lambda items: pd.Series(items, index=range(len(items), 0, -1), dtype="category"),
    ],
)  # fmt: skip
def test_strings_count_the_same_in_any_container(holder):
    model = taught(holder(TEXTS), holder(LABELS))
    assert model.digest() == trained(RECORDS).digest()
    assert model.predict_many(holder(TEXTS)) == [model.predict_one(text) for text in TEXTS]


@pytest.mark.parametrize("kind", SCHEMAS)
def test_dicts_frames_and_single_records_count_as_json_does(kind):
    options = {each: SCHEMAS[kind].named(each) for each in KINDS}
    records = [*RECORDS, RECORDS[0] | {"_weight": 3}, RECORDS[1] | {"label": "z", "_was": "a"}]
    frame = pd.DataFrame([{k: v for k, v in r.items() if v != ""} for r in records])
    singly, by_row = NaiveBayes(**options), NaiveBayes(**options)
    for record, (_, row) in zip(records, frame.iterrows(), strict=True):
        singly.learn_one(record | {"ignored": object()}, record["label"])
        by_row.learn_one(row)
    models = [singly, by_row, taught(records, **options), taught(frame, frame.label, **options)]
    assert {model.digest() for model in models} == {trained(records, SCHEMAS[kind]).digest()}
    assert singly.predict_many(frame) == singly.predict_many(records)


def test_a_table_holds_the_fields_in_order():
    table = np.random.default_rng(0).integers(9, size=(60, 2))
    records = [
        {"z": z, "a": a, "label": y} for (z, a), y in zip(table.tolist(), LABELS, strict=True)
    ]
    digest = trained(records, Schema.of(category=["z", "a"])).digest()
    scalars = [{"z": np.int8(z), "a": Decimal(int(a))} for z, a in table]
    for xs in (table, table.astype(np.float32), table.tolist(), list(table), scalars):
        assert taught(xs, LABELS, category=["z", "a"]).digest() == digest


def test_a_row_follows_the_order_of_the_options():
    options = {"number": "n", "category": "c", "text": "t"}
    by_name = taught([{"n": 1, "c": 2, "t": "3"}], ["a"], **options)
    assert taught([[1, 2, "3"]], ["a"], **options).digest() == by_name.digest()
    with pytest.raises(TypeError, match="no option 'numbers'"):
        NaiveBayes(numbers="n")


def test_every_kind_of_gap_is_missing():
    gaps = [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT]
    options = {"text": "t", "number": "n", "category": "c"}
    model = taught([{"t": "a", "n": gap, "c": gap} for gap in gaps], [1] * 5, **options)
    assert model.digest() == taught(["a"] * 5, [1] * 5, **options).digest()
    assert model.predict_many(pd.Series(["a", None])) == [1, None]


@pytest.mark.parametrize("shape", [(70, 5, 6), (70, 5, 6, 3)])
def test_images_count_the_same_as_arrays_files_and_pillow_images(shape):
    pixels, labels = np.random.default_rng(0).integers(256, size=shape), [0, 1] * 35
    files = [base64.b64decode(png(each)) for each in pixels]
    records = [{"image": png(each), "label": y} for each, y in zip(pixels, labels, strict=True)]
    opened = [Image.open(io.BytesIO(file)) for file in files]
    for xs in (pixels, pixels.astype(np.uint8), files, opened):
        assert (
            taught(xs, labels, image="image").digest()
            == trained(records, SCHEMAS["image"]).digest()
        )


def test_a_jpeg_file_is_an_image():
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "green").save(file, "JPEG")
    model = taught([file.getvalue(), np.zeros((8, 8))], ["green", "black"], image="image")
    assert model.predict_one(file.getvalue()) == "green"


def test_tokens_are_lists_arrays_or_counts():
    forms = [["a", "b", "a"], ("a", "a", "b"), np.array(list("aab")), {"t": Counter("aba")}]
    assert len({taught([form], [1], tokens="t").digest() for form in forms}) == 1


@pytest.mark.parametrize("wrap", [str, lambda text: {"text": text, "_weight": 1}])
def test_calls_larger_than_a_slice_or_than_what_is_held_lose_nothing(wrap, monkeypatch):
    monkeypatch.setattr(learner, "_HELD_FEATURES", 1000)
    texts, labels = [f"{at % 7}".ljust(150) for at in range(9000)], [at % 7 for at in range(9000)]
    model = taught(["0"], [0])
    model.learn_many(map(wrap, texts), iter(labels))
    records = [{"text": str(label), "label": label} for label in [0, *labels]]
    assert model.digest() == trained(records).digest()
    assert model.predict_many(map(wrap, texts)) == labels


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ({"other": 1}, "a", "none of the model's fields"),
        ("\ud800", "a", "field 'text' .* not valid Unicode"),
        (b"bytes", "a", "field 'text' holds bytes"),
        ({"text": object()}, "a", "field 'text' .* type object"),
        ({"text": ["a"]}, "a", "field 'text' holds a list"),
        ({"n": "ten"}, "a", "field 'n' is not a number"),
        ({"n": float("inf")}, "a", "field 'n' is not a number"),
        ({"text": "a", "_weight": 0.5}, "a", "field '_weight'"),
        (["a", 1, 2], "a", "3 values do not fit the fields text, n"),
        ("a", None, "no label"),
        ("a", float("nan"), "no label"),
        ("a", ["a"], "field 'label' is not a string"),
        ("a", "\ud800", "field 'label' .* not valid Unicode"),
        ("a", "third", "max_classes=2"),
    ],
    ids=lambda value: ascii(value).partition(" at 0x")[0],
)
@pytest.mark.parametrize("known", [0, 1])
def test_a_bad_record_is_named_and_nothing_of_its_call_is_learned(x, y, cause, known):
    model = taught(["old"] * known, ["a"] * known, text="text", number="n", max_classes=2)
    before = model.digest()
    with pytest.raises(InputError, match=f"^record 9000: .*{cause}"):
        model.learn_many(iter([*["good"] * 9000, x, "good"]), [*"ab" * 4500, y, "a"])
    assert (model.digest(), model.records) == (before, known)

    model.learn_many(["one", "two"], ["a", "b"])
    model.learn_one("three", "a")
    with pytest.raises(InputError, match=f"^record 0: .*{cause}"):
        model.learn_one(x, y)
    assert model.records == known + 3


@pytest.mark.parametrize(
    ("xs", "ys", "message"),
    [
        (["a", "b"], [1], "labels end after 1"),
        (["a"], [1, 2], "records end after 1"),
        ("ab", [1, 2], "not one str"),
        ({"text": "a"}, [1], "not one dict"),
        (pd.DataFrame({"body": ["a"]}), [1], "none of the model's fields: text"),
    ],
)
def test_a_call_of_the_wrong_shape_is_refused(xs, ys, message):
    with pytest.raises(InputError, match=message):
        taught(xs, ys)


def test_pixels_from_0_to_1_are_refused_and_not_rounded_to_black():
    with pytest.raises(InputError, match=r"record 1: .*whole numbers from 0 to 255"):
        taught([np.zeros((4, 4)), np.full((4, 4), 0.5)], [0, 1], image="image")


def test_predicting_names_a_bad_record_past_the_first_slice():
    model = taught(list(map(str, range(200))), range(200))
    with pytest.raises(InputError, match=r"^record 11000: "):
        model.predict_many(["1"] * 11_000 + [None])


def test_zero_bytes_and_other_types_among_strings_count_as_json_does():
    values = ["\0", "", "a\0\0b", "苹\0", "c"]
    for last in "d", None, 7, np.str_("e"):
        records = [{"t": t, "c": c, "label": f"{c}\0y"} for t in values for c in (*values, last)]
        model = taught(records, text="t", category="c")
        assert model.digest() == trained(records, Schema.of(text="t", category="c")).digest()


def test_floats_count_exactly_as_their_json_does():
    values = [0.1, -0.0, 5e-324, 1e75, 2**53 + 1, -(10**70), None, float("nan"), np.float64(1 / 3)]
    records = [{"a": a, "b": b, "t": "", "label": "y"} for a in values for b in values]
    expected = trained(records, Schema.of(number=["a", "b"], text="t")).digest()
    assert taught(records, number=["a", "b"], text="t").digest() == expected


@pytest.mark.parametrize("value", [float("inf"), 1e76, 10**400, True])
def test_what_is_no_number_is_refused_among_floats(value):
    with pytest.raises(InputError, match="record 1: field 'n' is not a number"):
        taught([{"n": 0.5}, {"n": value}], ["a", "b"], number="n")


def test_long_records_are_read_a_few_at_a_time_and_keep_their_labels_and_places(monkeypatch):
    monkeypatch.setattr(python, "SLICE_BYTES", 300)
    monkeypatch.setattr(python, "_PART_BYTES", 1000)
    records = random_records(400)
    for at, record in enumerate(records):
        record["label"] = at // 90
    model = taught(records, **ALL)
    assert model.digest() == trained(records, SCHEMAS["all"]).digest()
    assert list(model.classes) == [0, 1, 2, 3, 4]
    records[333]["number"] = "many"
    for call in model.learn_many, model.predict_many:
        with pytest.raises(InputError, match="record 333: field 'number'"):
            call(records)


def test_a_string_past_the_reach_of_spans_is_refused(monkeypatch):
    monkeypatch.setattr(python, "_MOST_BYTES", 1 << 20)
    with pytest.raises(InputError, match="record 2: the record is larger"):
        taught(["a", "b", "c" * (2 << 20), "d"], list("wxyz"))


@pytest.mark.parametrize("name", ['size "in"', "a\\b", "two\nlines"])
def test_a_field_may_have_any_name(name):
    model = NaiveBayes(category=name, label=name * 2)
    for value in "x", 3:
        model.learn_one({name: value}, 1)
    assert model.digest() == taught(["x", "3"], ["1", "1"], category=name).digest()


@pytest.mark.parametrize("container", [np.array, list, np.ndarray.tolist])
def test_a_label_rounded_to_minus_zero_is_zero(container):
    model = NaiveBayes()
    model.learn_many(["a", "b", "c"], container(np.round([-0.2, 0.2, 0.9])))
    model.learn_one("d", -0.0)
    model.learn_one({"text": "b", "_was": -0.0}, 1.0)
    assert model.classes == {0: 2, 1: 2}
