"""Damaged Avro records and frames, among sound ones that must come through unharmed."""

import json
from collections import Counter
from uuid import UUID

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.registry import RegistryDecoder, frame_of, without_schema_header
from stream_nb.formats.schemas import RegisteredSchema
from tests.fuzz.avro_schemas import RandomSchema, long, sized, some_paths
from tests.fuzz.mutation import mutate

GUID = UUID(int=7)
_RARE = [
    {"type": "bytes", "logicalType": "big-decimal"},
    {"type": "bytes", "logicalType": "decimal", "precision": 200, "scale": 150},
    {"type": "long", "logicalType": "timestamp-nanos"},
    {"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"},
    {"type": "array", "items": {"type": "array", "items": "null"}},
]


class Schemas(dict):
    """A registry with no server."""

    @classmethod
    def of(cls, *trees):
        schemas = (RegisteredSchema("AVRO", json.dumps(tree), {}) for tree in trees)
        return cls(enumerate(schemas, 1))

    def schemas(self, ids):
        return self


def with_headers(values, headers):
    """Both in one buffer, as a fetch gives them."""
    both = ByteStrings.of([*headers, *values])
    return both.take(slice(len(headers), None)), both.take(slice(len(headers)))


def case(random):
    schema = RandomSchema(random)
    registry = Schemas.of(schema.tree, _RARE)
    registry[GUID] = registry[1]
    sound = [schema.record() for _ in range(8)]
    paths = some_paths(random, map(schema.read, sound))
    decoder = RegistryDecoder(registry, random.choice([None, frozenset(paths)]))
    expected = decoder.decode(ByteStrings.of([frame_of(1) + each for each in sound]))
    assert not expected.errors.any()
    values, headers = [], []
    in_header = long(1) + sized(b"__value_schema_id") + sized(b"\1" + GUID.bytes)
    for record in sound:
        noise = sized(random.randbytes(random.choice([1, 3, 64, 65])))
        rare = (
            frame_of(2) + long(random.randrange(5)) + random.choice([noise, sized(noise + b"\3")])
        )
        value, header = random.choice(
            [(frame_of(1) + mutate(random, record), b"\0")] * 4
            + [(mutate(random, rare), b"\0"), (rare, b"\0"), (record, mutate(random, in_header))]
        )
        values += [frame_of(1) + record, value]
        headers += [b"\0", header]
    # By itself, a record's end is the buffer's, where a bounds check sees a read past it.
    for value, header in zip(values[1::2], headers[1::2], strict=True):
        decoder.decode(*with_headers([value], [header]))
        without_schema_header(ByteStrings.of([header]))
    decoded = decoder.decode(*with_headers(values, headers))
    written = decoded.json.tolist()
    assert written[::2] == expected.json.tolist()
    for text in filter(None, written):
        json.loads(text.decode(errors="replace"))
    return Counter(reasons.name(error) or "read" for error in decoded.errors[1::2].tolist())
