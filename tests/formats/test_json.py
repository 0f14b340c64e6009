"""The JSON scanner, against the json module."""

import json
import random

import pytest

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT, LITERAL, NESTED, STRING
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.json_scanner import split_array

COLUMNS = ("text", "id", "标签", 'a"b')
CHARACTERS = 'ab "\\/\b\f\n\r\t\0\x7f{}[]:,é红\u2028\uffff😀\U0010ffff'
SPLINTERS = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \n\x0c0-+.eEu1tn\0\x80\xc0\xe0\xed\xf4\xff'),
    b"null", b"true", b"NaN", b"\\u", b"\\ud83d", b"\\ude00", b"\xed\xa0\x80", b'"text":', b".0",
]  # fmt: skip


def random_string(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(6)))


def random_value(rng, depth=0):
    match rng.randrange(7 if depth < 3 else 5):
        case 0 | 1:
            return random_string(rng)
        case 2:
            return rng.choice([0, -0.0, 10, 100.0, 1e22, 1.5e-7, 2**70, rng.uniform(-9, 9)])
        case 3 | 4:
            return rng.choice([True, False, None])
        case 5:
            return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return random_object(rng, depth + 1)


def random_object(rng, depth=0):
    keys = rng.choices([*COLUMNS, "tex", "texts", random_string(rng)], k=rng.randrange(5))
    return {key: random_value(rng, depth) for key in keys}


def random_json(rng):
    style = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, None, 1, "\t"])}
    return json.dumps(random_object(rng), **style).encode()


def mutated(rng, data):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice([b"", *SPLINTERS]) + data[at + rng.choice([0, 1, 1, 99]) :]
    return data


def loads(data):
    """As the scanner means to: NaN is a gap, infinity is not JSON, and text is whole."""

    def whole(pairs):
        json.dumps(pairs, ensure_ascii=False).encode()
        return dict(pairs)

    def constant(word):
        if word != "NaN":
            raise ValueError(word)

    return json.loads(data.decode("utf-8-sig"), parse_constant=constant, object_pairs_hook=whole)


def assert_agrees(records):
    columns = JsonFormat(COLUMNS).parse(ByteStrings.of(records))
    held = [columns.values(column) for column in range(len(COLUMNS))]
    for row, data in enumerate(records):
        try:
            expected = loads(data)
        except ValueError:
            expected = None
        assert isinstance(expected, dict) == (columns.errors[row] == 0), data
        for column, name in enumerate(COLUMNS):
            value, kind = (
                (expected if isinstance(expected, dict) else {}).get(name),
                columns.spans[column, row, 0],
            )
            if value is None:
                assert (kind, held[column][row]) == (ABSENT, b""), data
            elif isinstance(value, str):
                assert (kind, held[column][row].decode()) == (STRING, value), data
            else:
                assert kind == (NESTED if isinstance(value, list | dict) else LITERAL), data
                assert loads(held[column][row]) == value, data
    return columns


@pytest.mark.parametrize("seed", range(2))
def test_valid_records_give_the_json_modules_values(seed):
    rng = random.Random(seed)
    assert not assert_agrees([random_json(rng) for _ in range(2000)]).errors.any()


@pytest.mark.parametrize("seed", range(4))
def test_mutated_records_are_rejected_exactly_when_the_json_module_rejects_them(seed):
    rng = random.Random(seed)
    columns = assert_agrees([mutated(rng, random_json(rng)) for _ in range(6000)])
    assert 100 < (columns.errors == 0).sum() < 5900


def test_no_record_reads_on_into_its_neighbour():
    whole = '{"text":"é红😀\\u00e9\\ud83d\\ude00","id":[-1.5e+3,true,{"a":null}]}'.encode()
    assert_agrees([part for at in range(len(whole) + 1) for part in (whole[:at], whole[at:])])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"", "empty"),
        (b"[1]", "not_object"),
        (b'{"text":"a"}{"text":"b"}', "not_json"),
        (b'{"text":"a",}', "not_json"),
        (b'{"text":Infinity}', "not_json"),
        (b'{"text":"\xff"}', "not_utf8"),
        (b'{"text":"\\ud800"}', "not_utf8"),
    ],
)
def test_a_bad_record_gets_its_reason_and_spares_its_neighbours(record, reason):
    columns = assert_agrees([b'\xef\xbb\xbf{"text":"a"}', record, b'{"text":1,"text":"b"}'])
    assert reasons.name(columns.errors[1]) == reason
    assert columns.values(0) == [b"a", b"", b"b"]


@pytest.mark.parametrize("seed", range(2))
def test_an_array_splits_into_valid_elements_exactly_when_it_is_valid(seed):
    rng, valid = random.Random(seed), 0
    for _ in range(3000):
        text = json.dumps(
            [random_object(rng) for _ in range(rng.randrange(3))], indent=seed or None
        )
        array = b"[" + rng.choice([text[1:].encode(), mutated(rng, text[1:].encode())])
        try:
            expected = loads(array)
        except ValueError:
            expected = None
        try:
            elements = split_array(array)
            found = None if isinstance(elements, int) else list(map(loads, elements.tolist()))
        except ValueError:
            found = None
        assert found == expected, array
        valid += found is not None
    assert 1500 < valid < 2900


def test_an_arrays_elements_may_nest_as_deep_as_any_record():
    at_limit, past = (b"[" * (n + 1) + b"]" * (n + 1) for n in (limits.NESTING, limits.NESTING + 1))
    assert (split_array(at_limit).size, split_array(past)) == (1, reasons.TOO_DEEP)
