"""Sound records of every kind, and ways to damage bytes."""

import base64
import io

from PIL import Image

from stream_nb.settings import Schema

SCHEMAS = (
    Schema(),
    Schema.of(text="text", tokens="tokens", category="kind", number="size"),
    Schema.of(8, number=["size", "age"], image="image"),
    Schema.of(vector="vector", date="date"),
)
WORDS = ("红烧", "排骨", "apple", "Ｐie", "ภาษา", "e\u0301", "ﷺ", "😀", '"\\', "\0", "…", " ", "12")
_AWKWARD = (
    *(b"\0", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff"),
    *(b"\xfe\xff\xff\xff\x0f", b"\xfe" + b"\xff" * 8 + b"\x01", b"\xff" * 12, b"\x80" * 12),
    *(b'"', b"\\", b"\\u", b"\\ud800", b"\\ud83d\\ude00", b"\xed\xa0\x80", b"\xf4\x90", b"\xe7"),
    *(b"{", b"}", b"[", b"]", b":", b",", b"\t", b"\n", b"[" * 70, b"\x91" * 70, b"null", b"tru"),
    *(b"-", b"1e999", b"1e-999", b"9" * 30, b"NaN", b'"_weight":-3,', b'"_was":"b",', b"\xc7"),
)


def _png(shade):
    Image.new("RGB", (5, 4), (shade, 90, 255 - shade)).save(out := io.BytesIO(), "PNG")
    return base64.b64encode(out.getvalue()).decode()


_IMAGES = [_png(shade) for shade in (0, 120, 255)]


def record(random):
    words = random.choices(WORDS, k=random.randrange(1, 6))
    fields = {
        "id": random.choice([7, "a\x1f", [1, {"b": None}]]),
        "text": "".join(words),
        "tokens": random.choice([words, dict.fromkeys(words, 2)]),
        "kind": words[0],
        "size": random.choice([0, -1e75, 1e75, 5e-324, random.gauss(0, 9)]),
        "age": random.choice([1, -2e14, 3e14, 1e-17, random.gauss(0, 9)]),
        "vector": random.choice([[1e300, -1, 0], [0, 0, 0], "[1 2 3]", [random.random()] * 3]),
        "date": random.choice(["2024-02-29T23:59:60+01:00", -1e14, random.randrange(2**31)]),
        "image": random.choice(_IMAGES),
        "label": random.choice(["a", "b", "词", 1]),
    }
    rare = random.choice([{}, {}, {}, {"_was": "a"}, {"_weight": random.randrange(-2, 4)}])
    return {name: value for name, value in fields.items() if random.random() < 0.9} | rare


def mutate(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        at, size = random.randrange(len(data) + 1), random.randrange(1, 12)
        awkward, source = random.choice(_AWKWARD), random.randrange(len(data) + 1)
        nudged = bytes(byte + random.choice([-2, -1, 1, 2]) & 255 for byte in data[at : at + 1])
        end, new = random.choice(
            [
                (at + 1, random.randbytes(1)),
                (at + 1, nudged),
                (at + len(awkward), awkward),
                (at, awkward),
                (at + size, b""),
                (at, data[source : source + size * 4]),
                (len(data), b""),
            ]
        )
        data[at:end] = new
    return bytes(data)
