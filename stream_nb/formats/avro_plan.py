"""From an Avro schema to the plan that leads the kernel in `avro`.

A plan has a node for each type, and for each set of paths that is wanted inside that type.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.errors import require
from stream_nb.formats.schemas import RegisteredSchema, Wanted, wanted_in_elements, wanted_in_field
from stream_nb.jit import Bytes, Ints, as_array

# The kinds of node, by what they are on the wire, and what a node's two arguments hold.
NULL, BOOLEAN, FLOAT, DOUBLE, UINT32 = range(5)  # a size
STRING, BYTES, UUID, DECIMAL, BIG_DECIMAL = range(5, 10)  # a size or SIZED, and a scale
LONG, DATE, TIME, TIMESTAMP, LOCAL_TIMESTAMP = range(10, 15)  # a unit, as a fraction of a µs
ENUM, UNION, RECORD, ARRAY, MAP = range(15, 20)  # the first of its members, and the end of them
SIZED = -1  # the value starts with its size

_PRIMITIVES = {
    "null": (NULL, 0, 0),
    "boolean": (BOOLEAN, 1, 0),
    "float": (FLOAT, 4, 0),
    "double": (DOUBLE, 8, 0),
    "string": (STRING, SIZED, 0),
    "bytes": (BYTES, SIZED, 0),
    "int": (LONG, 1, 1),
    "long": (LONG, 1, 1),
    "little-endian": (UINT32, 4, 0),  # only in a duration
}
_UNITS = {"millis": (1000, 1), "micros": (1, 1), "nanos": (1, 1000)}
_LOGICAL = {
    ("int", "date"): (DATE, 1, 1),
    ("int", "time-millis"): (TIME, *_UNITS["millis"]),
    ("long", "time-micros"): (TIME, *_UNITS["micros"]),
    ("bytes", "big-decimal"): (BIG_DECIMAL, SIZED, 0),
    **{("long", f"timestamp-{name}"): (TIMESTAMP, *unit) for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{n}"): (LOCAL_TIMESTAMP, *unit) for n, unit in _UNITS.items()},
}
# Debezium names its types for Kafka Connect, whose Avro converter keeps that name.
_CONNECT = {
    ("int", "io.debezium.time.Date"): (DATE, 1, 1),
    ("int", "io.debezium.time.Time"): (TIME, *_UNITS["millis"]),
    ("long", "io.debezium.time.MicroTime"): (TIME, *_UNITS["micros"]),
    ("long", "io.debezium.time.NanoTime"): (TIME, *_UNITS["nanos"]),
    ("long", "io.debezium.time.Timestamp"): (LOCAL_TIMESTAMP, *_UNITS["millis"]),
    ("long", "io.debezium.time.MicroTimestamp"): (LOCAL_TIMESTAMP, *_UNITS["micros"]),
    ("long", "io.debezium.time.NanoTimestamp"): (LOCAL_TIMESTAMP, *_UNITS["nanos"]),
}
_DURATION = [{"name": name, "type": "little-endian"} for name in ("months", "days", "milliseconds")]
_SLACK = 1024  # for values that take no bytes, as in a list of nulls

type AvroType = Any  # a name, a list or a dict, as fastavro has parsed it


class AvroPlan(NamedTuple):
    """A member is a record's field, a union's branch, an enum's symbol, an array's items, or a
    map's values: first those under any key, then those under each key that a path names.
    """

    nodes: Ints  # [node] -> kind, whether it is wanted, two arguments. The first is the root
    members: Ints  # [member] -> its node, and the start and end of its word
    words: Bytes  # a wanted field's `"name":`, a symbol in quotes, or a map's key
    fixed: int  # the most JSON that the schema alone adds to a record


def parse_schema(schema: RegisteredSchema) -> tuple[AvroType, dict[str, AvroType]]:
    """A schema and the types that it names, with those of its references. Raises ValueError."""
    fastavro = require("fastavro", "registry")
    named: dict[str, AvroType] = {}
    parsed: dict[str, AvroType] = {}  # so that a reference that many share is parsed once

    def parse(each: RegisteredSchema) -> AvroType:
        if each.text not in parsed:
            for reference in each.references.values():
                parse(reference)
            # Registries take defaults that do not fit their types, and reading needs none.
            tree = msgspec.json.decode(each.text)
            parsed[each.text] = fastavro.parse_schema(tree, named, _ignore_default_error=True)
        return parsed[each.text]

    try:
        return parse(schema), named
    except (fastavro.schema.SchemaParseException, ValueError, RecursionError) as error:
        raise ValueError(f"it is not a valid Avro schema: {error}") from None
    except LookupError, TypeError, AttributeError:
        raise ValueError("it is not a valid Avro schema") from None


def make_plan(schema: RegisteredSchema, wanted: Wanted) -> AvroPlan:
    root, named = parse_schema(schema)
    pending: list[tuple[AvroType, Wanted]] = []
    numbers: dict[tuple[object, Wanted], int] = {}

    def number(of: AvroType, wanted: Wanted) -> int:
        """A type that is met again keeps its node, which is what ends a recursive schema."""
        of = named.get(of, of) if isinstance(of, str) else of
        if (key := (of if isinstance(of, str) else id(of), wanted)) not in numbers:
            numbers[key] = len(pending)
            pending.append((of, wanted))
        return numbers[key]

    number(root, wanted)
    nodes, children, words, fixed = [], list[int](), list[bytes](), _SLACK
    for each, paths in pending:
        kind, members = _members(each, paths)
        arguments = len(children), len(children) + len(members)
        kind, *rest = (kind, *arguments) if kind else _scalar(each)
        nodes.append((kind, paths != frozenset(), *rest))
        children += [number(child, inside) for child, inside, _ in members]
        words += [word for _, _, word in members]
        sizes = [len(word) + len("null,") for _, _, word in members]
        fixed += sum(sizes) if kind == RECORD else max(sizes, default=0)
    edges = list(accumulate(map(len, words), initial=0))
    table = np.array([children, edges[:-1], edges[1:]], np.int64).T.copy()
    return AvroPlan(np.array(nodes, np.int64), table, as_array(b"".join(words)), fixed)


def _members(of: AvroType, wanted: Wanted) -> tuple[int, list[tuple[AvroType, Wanted, bytes]]]:
    """A complex type's kind, and each member's type, wanted paths and word; else 0."""
    match of:
        case list():
            return UNION, [(branch, wanted, b"") for branch in of]
        case {"type": "enum", "symbols": symbols}:
            return ENUM, [("null", wanted, msgspec.json.encode(symbol)) for symbol in symbols]
        case {"type": "array", "items": items}:
            return ARRAY, [(items, wanted_in_elements(wanted), b"")]
        case {"type": "map", "values": values}:
            paths = (path.split(".") for path in wanted or ())
            keys = {".".join(steps[: at + 1]) for steps in paths for at in range(len(steps))}
            keyed = [(values, wanted_in_field(wanted, key), key.encode()) for key in sorted(keys)]
            return MAP, [(values, None if wanted is None else frozenset(), b""), *keyed]
        case {"type": "fixed", "logicalType": "duration", "size": 12}:
            return _members({"type": "record", "fields": _DURATION}, wanted)
        case {"type": "record" | "error", "fields": fields}:
            members = []
            for field in fields:
                inside = wanted_in_field(wanted, name := str(field["name"]))
                word = b"" if inside == frozenset() else msgspec.json.encode(name) + b":"
                members.append((field["type"], inside, word))
            return RECORD, members
    return 0, []


def _scalar(of: AvroType) -> tuple[int, int, int]:
    """A logical type that is unknown, or on the wrong type, is passed over, as Avro says."""
    if isinstance(of, str):
        return _PRIMITIVES[of]
    size = min(of["size"], 2**62) if of["type"] == "fixed" else SIZED
    match of["type"], str(of.get("logicalType")):
        case "bytes" | "fixed", "decimal":
            return DECIMAL, size, min(of.get("scale", 0), 2**62)
        case "fixed", logical:
            return UUID if (logical, size) == ("uuid", 16) else BYTES, size, 0
        case plain, logical:
            named = _CONNECT.get((plain, str(of.get("connect.name"))), _PRIMITIVES[plain])
            return _LOGICAL.get((plain, logical), named)
