"""Programs write one value in several ways. What people may mean apart stays apart."""

import json
import random
import re
import unicodedata
from dataclasses import replace

import pandas as pd
import pytest

from stream_nb import NaiveBayes
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.settings import ReadOptions, Schema
from tests.support.commands import stream_nb

SCHEMA = Schema.of(category="c")
GROUPS = [
    ["2", "2.0", "2.00", "2e+0", "2.0E0"],
    ["-2", "-2.0"],
    ["20", "20.0"],
    ["0", "0.0", "-0.0"],
    ["0.00001", "1e-05", "1e-5", "1.0E-5"],
    ["12345678", "12345678.0", "1.2345678E7"],
    ["9007199254740993", "9007199254740993.0"],
    ["true", "True", "TRUE"],
    ["false", "False", "FALSE"],
    ["é", "e\u0301"],
    ["한", "\u1112\u1161\u11ab"],
    ["Å", "\u212b", "A\u030a"],
    ["\u095b", "ज\u093c"],
    ["x\u0316\u0305", "x\u0305\u0316"],
]
LONE = ["1", "1.1", "1.10", "1.0.0", "7", "007", "007.0", "+2", "2.", ".0", "2.0a", "2.05", "-"]
LONE += ["12e3", "12000", "1e3", "1000", "9007199254740992", "tRUE", "TRue", "Trues", "T", "t"]
LONE += ["É", "e", "２", "us", "US", "²", "1e+99999"]


def decode(records, schema=SCHEMA, explain=False, **options):
    decoder = RecordDecoder(schema, ReadOptions(**options), labeled=False)
    batch = decoder(ByteStrings.of([record.encode() for record in records]), explain)
    assert not batch.errors.any()
    return batch


def keys_of(values, schema=SCHEMA):
    return decode(
        [json.dumps({"c": value}) for value in values], schema
    ).features.bags.keys.tolist()


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: ascii(group[0]))
def test_spellings_of_a_value_are_one_value(group):
    assert len(set(keys_of(group))) == 1
    assert {keys_of([value])[0] for value in group} == set(keys_of(group))


def test_other_values_stay_apart():
    values = [group[0] for group in GROUPS] + LONE
    assert len(set(keys_of(values))) == len(values)


def test_featuriser_1_compares_bytes():
    values = [value for group in GROUPS for value in group] + LONE
    assert len(set(keys_of(values, replace(SCHEMA, featuriser=1)))) == len(values)


def test_json_literals_and_bare_lines_agree_with_strings():
    expected = keys_of(["2", "true", "0.00001"])
    assert keys_of([2.0, True, 1e-5]) == expected
    assert decode(["2.0", "TRUE", "1e-05"], format="text").features.bags.keys.tolist() == expected


def test_a_frame_and_its_csv_file_count_as_plain_values_do(tmp_path):
    def digest(records):
        model = NaiveBayes(category=["n", "b", "s"])
        model.learn_many(records, ["x", "y"])
        return model.digest()

    plain = digest([{"n": 2, "b": "true", "s": "é"}, {"b": "false", "s": "f"}])
    frame = pd.DataFrame({"n": [2, None], "b": [True, False], "s": ["e\u0301", "f"]})
    assert digest(frame) == plain
    frame.assign(label=["x", "y"]).to_csv(tmp_path / "a.csv", index=False)
    fields = ["--category", "n", "--category", "b", "--category", "s"]
    stream_nb("train", "a.csv", *fields, "--model", "m", cwd=tmp_path)
    assert NaiveBayes.load(tmp_path / "m").digest() == plain


def usual(value):
    if value in ("True", "TRUE"):
        return "true"
    if whole := re.fullmatch(r"(-?[1-9][0-9]*)\.0+|-?(0)\.0+", value):
        return whole[1] or whole[2]
    return unicodedata.normalize("NFC", value)


@pytest.mark.parametrize("seed", range(3))
def test_random_values_are_counted_in_their_usual_spelling(seed):
    rng = random.Random(seed)
    pieces = [*"0001..-aé中한\u0301\u0323\u11ab\u212bन\u093c\u094d", "True", "TRUE", "true"]
    values = ["".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(5000)]
    assert keys_of(values) == keys_of(map(usual, values), replace(SCHEMA, featuriser=1))


def test_values_are_named_field_by_field_across_gaps():
    records = ['{"a": "x"}', '{"a": "", "b": "e\\u0301"}', '{"a": "y", "b": 2}']
    batch = decode(records, Schema.of(category=["a", "b"]), explain=True)
    names = map(batch.glossary.get, batch.features.bags.keys.tolist())
    assert list(names) == ["x", "é", "y", "2"]
