"""Predictions as Avro, in Confluent's framing. They have the fields that they have in JSON."""

import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple, override

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.errors import UsageError, require
from stream_nb.formats.columns import LITERAL, Columns
from stream_nb.formats.json_syntax import ZERO
from stream_nb.formats.json_writer import write_byte
from stream_nb.formats.numbers import parse_floats
from stream_nb.formats.predictions import Answers, Predictions, Predictor
from stream_nb.formats.registry import frame_of
from stream_nb.formats.schemas import SchemaSource
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, signed, unsigned
from stream_nb.model.explanation import Explanation
from stream_nb.model.model import ABSTENTIONS, UNCERTAIN
from stream_nb.settings import PredictionOptions, ReadOptions, Schema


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
_EXPLANATION = _record(
    "Explanation",
    label="string",
    against="string",
    margin="double",
    contributions={"type": "array", "items": _CONTRIBUTION},
)
_ANSWER = {
    "label": "string",
    "probability": "double",
    "reason": "string",
    "top": {"type": "map", "values": "double"},
    "partition": "int",
    "offset": "long",
    "model": "long",
    "explanation": _EXPLANATION,
}
_REPEATED = ["string", "long", "double", "boolean"]
_NULL, _STRING, _LONG, _DOUBLE, _BOOLEAN = range(5)  # the branches of a repeated field
_SOME = 2  # a union's second branch, as a zigzag varint
_REASONS = [ABSTENTIONS[-at].encode() for at in (1, 2, 3)]


class _Template(NamedTuple):
    """What is the same in every prediction."""

    words: ByteStrings  # the reasons, the frame, then the classes
    repeats_all: bool  # whether the other fields are repeated beside an id too
    model_records: int


class _Repeated(NamedTuple):
    """The values that predictions repeat, each [field, record]. The first field is the id."""

    data: Bytes
    spans: Int32s
    branches: Ints
    numbers: Ints  # a long, or the bits of a double


class AvroPredictor(Predictor):
    def __init__(
        self,
        schema: Schema,
        options: PredictionOptions,
        reading: ReadOptions,
        registry: SchemaSource | None,
        register: Callable[[str], int],
        skip_labeled: bool = False,
    ) -> None:
        """`register` takes the predictions' schema, and returns its id."""
        super().__init__(schema, options, reading, registry, skip_labeled=skip_labeled)
        fields: dict[str, object] = {}
        for name in (self.decoder.names[column] for column in self._repeated):
            if (spelled := avro_name(name)) in fields | _ANSWER:
                raise UsageError(f"Avro predictions cannot hold {name!r}: {spelled} is taken")
            fields[spelled] = _REPEATED
        self._fastavro = require("fastavro", "registry")
        self._explanation = self._fastavro.parse_schema(["null", _EXPLANATION])
        text = msgspec.json.encode(_record("Prediction", **fields, **_ANSWER)).decode()
        self._frame = frame_of(register(text))

    @override
    def encode(self, predictions: Predictions) -> ByteStrings:
        batch, scores, explanations = predictions
        words = ByteStrings.of([*_REASONS, self._frame, *map(str.encode, scores.classes)])
        template = _Template(words, bool(self.options.keep), scores.records)
        answers = self._answers(predictions, list(map(self._encode_explanation, explanations)))
        repeated, records = _repeated(batch.columns, self._repeated), len(scores.best)
        longest = int((words.ends - words.starts).max()) + 16
        room = records * (64 + longest * (1 + answers.top.shape[1]) + 16 * len(self._repeated))
        room += int(np.diff(repeated.spans[:, :, 1:]).sum()) + len(answers.explanations.data)
        out = ByteStrings(np.empty(room, np.uint8), *np.empty((2, records), np.int64))
        _write_predictions(batch.errors, template, repeated, answers, out)
        return out

    def _encode_explanation(self, explanation: Explanation | None) -> bytes:
        self._fastavro.schemaless_writer(out := io.BytesIO(), self._explanation, explanation)
        return out.getvalue()


def avro_name(name: str) -> str:
    """
    >>> avro_name("ticket.subject"), avro_name("2nd"), avro_name("词")
    ('ticket_subject', '_2nd', '_u8bcd')
    """
    name = re.sub(r"[^\0-\x7f]", lambda match: f"_u{ord(match[0]):04x}", name)
    return re.sub(r"\W|^(?=\d)", "_", name)


def _repeated(columns: Columns, wanted: Ints) -> _Repeated:
    spans = columns.spans[wanted]
    repeated = _Repeated(columns.data, spans, *np.zeros((2, *spans.shape[:2]), np.int64))
    _choose_branches(repeated)
    if (doubles := repeated.branches == _DOUBLE).any():
        repeated.numbers[doubles] = parse_floats(columns.data, spans[doubles]).view(np.int64)
    return repeated


@kernel
def _choose_branches(out: _Repeated) -> None:
    """A list, an object or a whole number too large for a long goes as a string of its JSON."""
    for field in range(len(out.spans)):
        for row in range(out.spans.shape[1]):
            value_type, start, end = out.spans[field, row]
            branch, number = _STRING if value_type else _NULL, 0
            if value_type == LITERAL and out.data[start] > ord("9"):
                branch, number = _BOOLEAN, 1 if out.data[start] == ord("t") else 0
            elif value_type == LITERAL:
                negative, digits = out.data[start] == ord("-"), unsigned(0)
                for at in range(start + negative, end):
                    digits = digits * unsigned(10) + unsigned(out.data[at] - ZERO)
                    branch = branch if ZERO <= out.data[at] <= ord("9") else _DOUBLE
                if branch != _DOUBLE and end - start - negative <= 19 and signed(digits) >= 0:
                    branch, number = _LONG, -signed(digits) if negative else signed(digits)
            out.branches[field, row], out.numbers[field, row] = branch, number


@kernel
def _write_predictions(
    errors: Int32s, template: _Template, repeated: _Repeated, answers: Answers, values: ByteStrings
) -> None:
    """Write the frame, the repeated fields and then those of _ANSWER, each after its branch."""
    out, words, why, to = values.data, template.words, answers.explanations, 0
    frame, classes = 3, 4

    def word(index: int, to: int) -> int:
        return _write_string(words.data, words.starts[index], words.ends[index], out, to)

    def some(to: int) -> int:
        return write_byte(_SOME, out, to)

    def null(to: int) -> int:
        return write_byte(_NULL, out, to)

    for row in range(len(errors)):
        values.starts[row] = values.ends[row] = to
        if errors[row]:
            continue
        best = answers.best[row]
        to = copy(words.data, words.starts[frame], words.ends[frame], out, to)
        for field in range(len(repeated.spans)):
            shown = field == 0 or template.repeats_all or repeated.branches[0, row] == _NULL
            to = _write_repeated(repeated, field, row, out, to) if shown else null(to)
        if best < 0:
            to = word(-1 - best, some(null(null(to))))
        else:
            to = some(word(classes + best, some(to)))
            to = null(_write_probability(answers.probabilities[row, best], out, to))
        if answers.top.shape[1] and (best >= 0 or best == UNCERTAIN):
            to = _write_long(answers.top.shape[1], out, some(to))
            for label in answers.top[row]:
                to = word(classes + label, to)
                to = _write_probability(answers.probabilities[row, label], out, to)
        to = null(to)  # or the end of the map
        for index in range(2):
            if answers.locations.shape[1]:
                to = _write_long(answers.locations[index, row], out, some(to))
            else:
                to = null(to)
        to = _write_long(template.model_records, out, some(to))
        if len(why.starts):
            to = copy(why.data, why.starts[row], why.ends[row], out, to)
        else:
            to = null(to)
        values.ends[row] = to


@inlined
def _write_repeated(repeated: _Repeated, field: int, row: int, out: Bytes, to: int) -> int:
    branch, number = repeated.branches[field, row], repeated.numbers[field, row]
    to = _write_long(branch, out, to)
    if branch == _STRING:
        _, start, end = repeated.spans[field, row]
        return _write_string(repeated.data, start + 0, end + 0, out, to)
    if branch == _LONG:
        return _write_long(number, out, to)
    return _write_fixed(number, 8 if branch == _DOUBLE else 1 if branch == _BOOLEAN else 0, out, to)


@inlined
def _write_long(value: int, out: Bytes, to: int) -> int:
    """A zigzag varint of up to 64 bits."""
    rest = value << 1 ^ value >> 63
    while rest >> 7:
        to, rest = write_byte(rest & 127 | 128, out, to), rest >> 7 & 2**57 - 1
    return write_byte(rest, out, to)


@inlined
def _write_string(data: Bytes, start: int, end: int, out: Bytes, to: int) -> int:
    return copy(data, start, end, out, _write_long(end - start, out, to))


@inlined
def _write_fixed(bits: int, size: int, out: Bytes, to: int) -> int:
    for index in range(size):
        to = write_byte(bits >> 8 * index & 255, out, to)
    return to


@inlined
def _write_probability(value: float, out: Bytes, to: int) -> int:
    """To six places, as in JSON."""
    bits = np.float64(int(value * 1e6 + 0.5) / 1e6).view(np.int64)
    return _write_fixed(int(bits), 8, out, to)
