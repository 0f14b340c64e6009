"""The spelling of each type of value, against Python's own types."""

import base64
import datetime
import decimal
import random
import struct

import msgspec
import numba
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import json_writer as writer
from stream_nb.jit import as_array

EPOCH = datetime.datetime(1970, 1, 1)


@numba.njit
def _write(kind, number, data, out):
    if kind == "decimal":
        return writer.write_decimal(data, 0, len(data), number, out, 0)
    if kind == "bytes":
        return writer.write_base64(data, 0, len(data), out, 0)
    if kind == "timestamp":
        return writer.write_timestamp(number, True, out, 0)
    if kind == "single":
        return writer.write_float(writer.widen_float(number), out, 0)
    return (
        writer.write_float(number, out, 0)
        if kind == "float"
        else writer.write_signed(number, out, 0)
    )


def written(kind, number=0, data=b""):
    out = np.empty(writer.MARGIN, np.uint8)
    return out[: _write(kind, number, as_array(data), out)].tobytes()


def test_timestamps_are_spelled_as_pythons_are():
    rng, day = random.Random(0), writer.MICROS_A_DAY
    days = [writer.FIRST_DAY, writer.LAST_DAY, *range(-800, 800), *range(10_900, 11_100)]
    days += [rng.randint(writer.FIRST_DAY, writer.LAST_DAY) for _ in range(3000)]
    for micros in (each * day + rng.choice([0, 10**6, rng.randrange(day)]) for each in days):
        moment = (EPOCH + datetime.timedelta(microseconds=micros)).replace(tzinfo=datetime.UTC)
        assert written("timestamp", micros) == msgspec.json.encode(moment)


def test_decimals_are_exact_and_have_no_spare_zeros():
    rng, exact = random.Random(0), decimal.Context(prec=400)
    for _ in range(3000):
        size = rng.choice([0, 1, 2, 9, writer.DECIMAL_BYTES])
        data = rng.choice([rng.randbytes(size), b"\x80".ljust(size, b"\0"), (1000).to_bytes(4)])
        scale = rng.choice([0, 1, 2, 5, -2, writer.DECIMAL_SCALE, -writer.DECIMAL_SCALE])
        value = exact.scaleb(int.from_bytes(data, signed=True), -scale)
        assert written("decimal", scale, data).decode() == f"{exact.normalize(value):f}"


def test_bytes_and_integers():
    for data in (bytes(range(250, 250 + size)) for size in range(6)):
        assert written("bytes", 0, data) == b'"%s"' % base64.b64encode(data)
    for number in 0, 7, -7, 2**63 - 1, -(2**63):
        assert written("integer", number) == b"%d" % number


def test_floats_get_their_shortest_digits():
    values = [0.1, -0.0, 1e22, 5e-324, struct.unpack("<d", b"\1" * 8)[0], 3.0]
    parts = [written("float", *struct.unpack("<q", struct.pack("<d", each))) for each in values]
    parts += [written("single", bits) for bits in (0x3DCCCCCD, 0x7FC00000, 0xFF800000)]
    records = ByteStrings.of([b"[%b]" % b",".join(parts), b"", b"[%b]" % parts[0]])
    expected = msgspec.json.encode([*values, float(np.float32(0.1)), None, "inf"])
    assert writer.spell_floats(records).tolist() == [expected, b"", b"[0.1]"]
