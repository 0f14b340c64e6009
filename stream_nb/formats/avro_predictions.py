"""Predictions as Avro, in Confluent's framing. They have the fields that they have in JSON."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import UsageError, require
from stream_nb.formats import reasons
from stream_nb.formats.registry import frame_of
from stream_nb.jit import Int32s


def _record(name: str, /, **types: object) -> dict[str, Any]:
    """Any field may be null, so a version with other `--keep` fields is fully compatible."""
    fields = [
        {"name": field, "type": ["null", *(of if isinstance(of, list) else [of])], "default": None}
        for field, of in types.items()
    ]
    return {"type": "record", "name": name, "namespace": "stream_nb", "fields": fields}


_CONTRIBUTION = _record(
    "Contribution", field="string", family="string", feature="string", contribution="double"
)
_ANSWER = {
    "label": "string",
    "probability": "double",
    "reason": "string",
    "top": {"type": "map", "values": "double"},
    "partition": "int",
    "offset": "long",
    "model": "long",
    "explanation": _record(
        "Explanation",
        label="string",
        against="string",
        margin="double",
        contributions={"type": "array", "items": _CONTRIBUTION},
    ),
}
_REPEATED = ["string", "long", "double", "boolean"]


class AvroPredictionWriter:
    def __init__(self, repeated: Sequence[str], register: Callable[[str], int]) -> None:
        """`register` takes the schema, and returns its id."""
        self._names = {name: avro_name(name) for name in repeated}
        taken = list(_ANSWER)
        for name, spelled in self._names.items():
            if spelled in taken:
                raise UsageError(f"Avro predictions cannot hold {name!r}: {spelled} is taken")
            taken.append(spelled)
        schema = _record("Prediction", **dict.fromkeys(self._names.values(), _REPEATED), **_ANSWER)
        fastavro = require("fastavro", "registry")
        self._write, self._schema = fastavro.schemaless_writer, fastavro.parse_schema(schema)
        self._frame = frame_of(register(msgspec.json.encode(schema).decode()))

    def __call__(self, predictions: ByteStrings, errors: Int32s) -> ByteStrings:
        lines, out = predictions.tolist(), io.BytesIO()
        starts, ends = np.zeros((2, len(lines)), np.int64)
        for row in np.flatnonzero(errors == 0).tolist():
            try:
                prediction = msgspec.json.decode(lines[row])
            except msgspec.DecodeError:  # a repeated number such as 1e999
                errors[row] = reasons.OUT_OF_RANGE
                continue
            for name, spelled in self._names.items():
                prediction[spelled] = _plain(prediction.get(name))
            starts[row] = out.tell()
            out.write(self._frame)
            self._write(out, self._schema, prediction)
            ends[row] = out.tell()
        return ByteStrings(np.frombuffer(out.getbuffer(), np.uint8), starts, ends)


def avro_name(name: str) -> str:
    """
    >>> avro_name("ticket.subject"), avro_name("2nd"), avro_name("词")
    ('ticket_subject', '_2nd', '_u8bcd')
    """
    name = re.sub(r"[^\0-\x7f]", lambda match: f"_u{ord(match[0]):04x}", name)
    return re.sub(r"\W|^(?=\d)", "_", name)


def _plain(value: object) -> object:
    """A list, an object or a number too large for a long goes as its JSON."""
    if isinstance(value, list | dict) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return msgspec.json.encode(value).decode()
    return value
