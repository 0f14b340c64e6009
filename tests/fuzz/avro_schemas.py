"""Random Avro schemas, records for them, and the plain values that fastavro reads from those."""

import io
import itertools
import math
import struct
from decimal import Decimal
from uuid import UUID

import fastavro
import msgspec

from tests.fuzz.mutation import WORDS

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string", "bytes")
_DAY = 86_400
_SECONDS = -62_135_596_800, 253_402_300_799  # of the years 1 to 9999
_RANGES = {
    "int": (-(2**31), 2**31 - 1),
    "long": (-(2**63), 2**63 - 1),
    "date": (-719_162, 2_932_896),
    "time-millis": (0, _DAY * 10**3 - 1),
    "time-micros": (0, _DAY * 10**6 - 1),
    **{
        f"{zone}timestamp-{unit}": (_SECONDS[0] * scale, _SECONDS[1] * scale)
        for zone in ("", "local-")
        for unit, scale in (("millis", 10**3), ("micros", 10**6))
    },
}
_json = msgspec.json.Encoder(decimal_format="number")


class RandomSchema:
    """A record type. Its records are written here, since fastavro writes only one form of block."""

    def __init__(self, random):
        self.random, self._numbers, self._named, self._open = random, itertools.count(), {}, set()
        self.tree = self._record(0)
        self._parsed = fastavro.parse_schema(self.tree)

    def record(self):
        return self._value(self.tree, 0)

    def read(self, record):
        """Its values as fastavro gives them."""
        return fastavro.schemaless_reader(io.BytesIO(record), self._parsed)

    def _name(self, kind, **rest):
        named = {"type": kind, "name": f"space.T{next(self._numbers)}", **rest}
        self._named[named["name"]] = named
        return named

    def _record(self, depth):
        record = self._name("record", fields=[])
        self._open.add(record["name"])
        for at in range(self.random.randrange(0 if depth else 3, 6)):
            record["fields"].append({"name": f"f{at}", "type": self._type(depth + 1)})
        self._open.remove(record["name"])
        return record

    def _type(self, depth):
        random = self.random
        match random.randrange(12 if depth < 4 else 6):
            case 0 | 1 | 2:
                return random.choice([*_PRIMITIVES, "string", {"type": "string"}])
            case 3:
                logical = random.choice(list(_RANGES)[2:])
                is_int = logical in ("date", "time-millis")
                return {"type": "int" if is_int else "long", "logicalType": logical}
            case 4:
                decimal = {"logicalType": "decimal", "precision": 28, "scale": random.randrange(6)}
                match random.randrange(5):
                    case 0:
                        return {"type": "bytes", **decimal}
                    case 1:
                        return self._name("fixed", size=12, **decimal)
                    case 2:
                        return self._name("fixed", size=16, logicalType="uuid")
                    case 3:
                        return {"type": "string", "logicalType": "uuid"}
                return self._name("fixed", size=random.randrange(1, 6))
            case 5:
                return self._name("enum", symbols=["A", "b", "C_c"][: random.randrange(1, 4)])
            case 6:
                return {"type": "array", "items": self._type(depth + 1)}
            case 7:
                return {"type": "map", "values": self._type(depth + 1)}
            case 8:
                name = random.choice(list(self._named))
                return ["null", name] if name in self._open else name
            case 9:
                plain = random.sample(["null", "string", "double", "long"], random.randrange(1, 4))
                return [*plain, self._record(depth)]
        return self._record(depth)

    def _value(self, of, depth):
        random = self.random
        if isinstance(of, list):
            index = random.randrange(len(of)) if depth < 6 else 0
            return long(index) + self._value(of[index], depth)
        of = self._named.get(of, {"type": of}) if isinstance(of, str) else of
        match of.get("logicalType", of["type"]):
            case "record":
                return b"".join(self._value(field["type"], depth + 1) for field in of["fields"])
            case "array" | "map":
                return self._blocks(of, depth)
            case "null":
                return b""
            case "boolean":
                return bytes([random.randrange(2)])
            case "enum":
                return long(random.randrange(len(of["symbols"])))
            case "float" | "double" as kind:
                number = random.choice([0.0, 3.0, 0.1, 1e30, math.nan, random.gauss(0, 9)])
                return struct.pack("<f" if kind == "float" else "<d", number)
            case "string":
                return sized(
                    "".join(random.choices((*WORDS, "\1"), k=random.randrange(4))).encode()
                )
            case "uuid" if of["type"] == "string":
                return sized(str(UUID(bytes=random.randbytes(16))).encode())
            case "decimal":
                digits = random.choice([0, 100, -128, random.randrange(-(10**20), 10**20)])
                raw = digits.to_bytes(of.get("size", digits.bit_length() // 8 + 1), signed=True)
                return raw if "size" in of else sized(raw)
            case "bytes":
                return sized(random.randbytes(random.randrange(6)))
            case "fixed" | "uuid":
                return random.randbytes(of["size"])
            case whole:
                low, high = _RANGES[whole]
                return long(random.choice([low, high, 0, 1000, random.randint(low, high)]))

    def _blocks(self, of, depth):
        random, out, keys = self.random, b"", iter(["a", "b.c", '"', "词", "0", "b"])
        for _ in range(random.randrange(3) if depth < 6 else 0):
            count, items = random.randrange(1, 4), b""
            for _ in range(count):
                items += sized(next(keys).encode()) if "values" in of else b""
                items += self._value(of.get("items", of.get("values")), depth + 1)
            out += long(count) + items if random.random() < 0.5 else long(-count) + sized(items)
        return out + b"\0"


def long(number):
    fastavro.schemaless_writer(out := io.BytesIO(), "long", number)
    return out.getvalue()


def sized(data):
    return long(len(data)) + data


def as_json(value):
    return _json.encode(_shortest(value))


def _shortest(value):
    match value:
        case dict():
            return {key: _shortest(each) for key, each in value.items()}
        case list():
            return list(map(_shortest, value))
        case Decimal():
            return msgspec.Raw(f"{value.normalize():f}")
    return value


def leaves(value, path=()):
    """The path of each value that is no container, with that value."""
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, step))
    else:
        yield path, value


def some_paths(random, records):
    """Paths that these records fill, some with `*` and some that stop short."""
    found = sorted({path for record in records for path, _ in leaves(record)}, key=repr)
    paths = set()
    for path in random.sample(found, min(len(found), random.randrange(1, 6))):
        path = path[: random.choice([None, None, None, 1, 2])]
        every = ["*" if isinstance(step, int) and random.random() < 0.5 else step for step in path]
        paths.add(".".join(map(str, every)))
    return sorted(paths) or ["f0"]
