"""Tokens fields, against the json module and str.split."""

import json
import random
from collections import Counter

import pytest

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.decoder import RecordDecoder
from stream_nb.settings import ReadOptions, Schema

SPACES = [char for char in map(chr, range(0x110000)) if char.isspace()]
WORDS = [
    "a",
    "b",
    "",
    " ",
    '"',
    "\\",
    "]",
    ",",
    ":",
    "é",
    "苹果",
    "😀",
    "\0",
    "\u200b",
    "longer word",
]
COUNTS = [*"0123", "2.0", "1e1", "-0", "10E-1"]
BAD = ["-1", "0.5", "1e999", "true", "null", "NaN", '"1"', "[]", "[1]", "{}", '{"a": 1}']

decode = RecordDecoder(Schema.of(tokens="t"), ReadOptions(), labeled=False)


def random_field(rng):
    def quoted(text):
        return json.dumps(text, ensure_ascii=rng.random() < 0.5)

    def spaced(*parts):
        return "".join(rng.choice(["", "", " ", "\n\t"]) + part for part in (*parts, ""))

    def sometimes_bad(good):
        return rng.choice(BAD) if rng.random() < 0.05 else good

    words = rng.choices(WORDS, k=rng.randrange(7))
    match rng.randrange(3):
        case 0:
            return quoted("".join(word + rng.choice(["", *SPACES]) for word in words))
        case 1:
            items = (spaced(sometimes_bad(quoted(word))) for word in words)
            return f"[{spaced(','.join(items))}]"
    pairs = (spaced(quoted(word), ":", sometimes_bad(rng.choice(COUNTS))) for word in words)
    return f"{{{spaced(','.join(pairs))}}}"


def expected(field):
    """The counts, or None where the field must be rejected."""
    value = json.loads(field, object_pairs_hook=tuple, parse_constant=str)
    if isinstance(value, str):
        return Counter(value.split())
    if isinstance(value, list):
        strings = all(isinstance(each, str) for each in json.loads(field))
        return Counter(value) if strings else None
    if not all(type(count) in (int, float) for _, count in value):
        return None
    whole = all(0 <= count < 1e9 and count % 1 == 0 for count in dict(value).values())
    return +Counter(dict(value)) if whole else None


@pytest.mark.parametrize("seed", range(3))
def test_tokens_are_counted_or_rejected_as_json_reads_them(seed):
    rng = random.Random(seed)
    fields = [random_field(rng) for _ in range(2000)]
    records = ByteStrings.of([f'{{"t": {field}}}'.encode() for field in fields])
    batch = decode(records, explain=True)
    (starts, keys, counts), glossary = batch.features.bags, batch.glossary
    assert 100 < sum(batch.errors != 0) < 500
    for row, field in enumerate(fields):
        own = slice(starts[row], starts[row + 1])
        if (wanted := expected(field)) is None:
            assert batch.errors[row] == reasons.BAD_TOKENS, field
        else:
            assert not batch.errors[row], field
            found = zip(map(glossary.get, keys[own].tolist()), counts[own].tolist(), strict=True)
            assert sorted(found) == sorted(wanted.items()), field


def test_a_count_past_the_limit_of_numbers_is_too_many_tokens():
    records = ByteStrings.of(
        [b'{"t": {"a": %b}}' % count for count in (b"1e80", b"-1e80", b"1e999")]
    )
    batch = decode(records)
    assert batch.errors.tolist() == [reasons.TOO_MANY_TOKENS, *[reasons.BAD_TOKENS] * 2]
