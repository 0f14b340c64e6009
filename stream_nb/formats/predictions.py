"""Unlabeled records to predictions, which a kernel writes as JSON Lines."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.formats.batch import ConsumerRecords, RecordBatch
from stream_nb.formats.columns import STRING, Columns
from stream_nb.formats.decoder import FORMATS, RecordDecoder
from stream_nb.formats.json_writer import write_byte, write_integer, write_string
from stream_nb.formats.schemas import SchemaSource
from stream_nb.jit import Bytes, Floats, Ints, inlined, kernel
from stream_nb.model.decisions import decide
from stream_nb.model.explanation import Explanation, explain
from stream_nb.model.model import ABSTENTIONS, UNCERTAIN, Model, Scores
from stream_nb.settings import PredictionOptions, ReadOptions, Schema

_EXPLAINED_AT_ONCE = 32  # learning waits meanwhile
_PHRASES = (
    b'"label":',
    b',"probability":',
    b',"top":{',
    *(b',"%s":' % name for name in (b"partition", b"offset", b"model")),
    *(b'"label":null,"reason":"%s"' % ABSTENTIONS[-at].encode() for at in (1, 2, 3)),
)
_LABEL, _PROBABILITY, _TOP, _PARTITION, _OFFSET, _MODEL, _REASONS = range(7)
_FIELD_NAMES = len(_PHRASES)
_NO_LOCATIONS = np.empty((2, 0), np.int64)


class Predictions(NamedTuple):
    batch: RecordBatch  # a record that is rejected here has scores that mean nothing
    scores: Scores
    explanations: list[Explanation | None]  # empty unless asked for


class _Template(NamedTuple):
    """What is the same in every prediction."""

    words: ByteStrings  # the phrases, then the names of the repeated fields, then the classes
    repeated: Ints  # the id's column, then the columns to repeat in its absence
    repeats_all: bool  # whether those are repeated beside an id too
    model_records: int


class Answers(NamedTuple):
    """What differs from record to record."""

    best: Ints
    probabilities: Floats
    top: Ints  # [record, rank] -> class
    locations: Ints  # [partition or offset, record], or empty
    explanations: ByteStrings  # or empty


class Predictor:
    def __init__(
        self,
        schema: Schema,
        options: PredictionOptions,
        reading: ReadOptions | None = None,
        registry: SchemaSource | None = None,
        format: str | None = None,
        skip_labeled: bool = False,
    ) -> None:
        """Unless their `format` is given, predictions take that of the records."""
        self.options, extra = options, ("id", *options.keep)
        reading = reading or ReadOptions()
        self.decoder = RecordDecoder(schema, reading, False, extra, registry, skip_labeled)
        self._write = FORMATS[format or self.decoder.options.format](()).predictions_from_json
        repeated = dict.fromkeys(["id", *(options.keep or schema.named("text"))])
        self._repeated = np.array([self.decoder.names.index(name) for name in repeated], np.int64)
        self._field_names = tuple(msgspec.json.encode(name) + b":" for name in repeated)

    def __call__(
        self, model: Model, records: ConsumerRecords | ByteStrings
    ) -> Iterator[tuple[slice, Predictions]]:
        """Decode and score the records, in slices small enough for the number of classes."""
        most = records.size
        self.decoder.schema.lengths.update(model.schema.lengths)  # it may be a newer snapshot's
        if self.options.explain:
            # Where hashes collide, a shared glossary would show one record another's words.
            most = 1 if model.schema.hash_bits else _EXPLAINED_AT_ONCE
        for rows in model.batches(records.size, most):
            yield rows, self.predict(model, self.decoder(records.take(rows), self.options.explain))

    def predict(self, model: Model, batch: RecordBatch) -> Predictions:
        features = batch.features
        if batch.glossary is None:
            return Predictions(batch, decide(model, features, self.options), [])
        with model.viewed():
            scores = decide(model, features, self.options)
            rows = range(features.records)
            explained = [explain(model, features, batch.glossary, scores, row) for row in rows]
            return Predictions(batch, scores, explained)

    def encode(self, predictions: Predictions) -> ByteStrings:
        """A prediction for each record, and an empty string for a rejected one.

        As JSON, the buffer holds the predictions as lines, and nothing else.
        """
        batch, scores, explanations = predictions
        words = _words(self._field_names, tuple(scores.classes))
        template = _Template(words, self._repeated, bool(self.options.keep), scores.records)
        whys = [b',"explanation":' + msgspec.json.encode(why) for why in explanations]
        answers = self._answers(predictions, whys)
        longest = int((words.ends - words.starts).max()) + 12
        each = 128 + longest * (1 + answers.top.shape[1] + len(self._repeated))
        room = len(scores.best) * each + len(answers.explanations.data)
        room += 6 * len(batch.columns.data)  # an escape takes up to six bytes
        out = ByteStrings(np.empty(room, np.uint8), *np.empty((2, len(scores.best)), np.int64))
        size = _write_predictions(batch.columns, template, answers, out)
        lines = out._replace(data=out.data[:size])
        return self._write(lines, batch.errors)

    def _answers(self, predictions: Predictions, explanations: list[bytes]) -> Answers:
        batch, scores, _ = predictions
        return Answers(
            scores.best,
            scores.probabilities,
            likeliest(scores, self.options.top),
            batch.source.locations if batch.source else _NO_LOCATIONS,
            ByteStrings.of(explanations),
        )


def likeliest(scores: Scores, top: int) -> Ints:
    """[record, rank] -> class, for the `top` likeliest."""
    if not top:
        return np.empty((len(scores.best), 0), np.int64)
    return np.argsort(-scores.probabilities, axis=1, kind="stable")[:, :top].copy()


@functools.lru_cache(8)
def _words(field_names: tuple[bytes, ...], classes: tuple[str, ...]) -> ByteStrings:
    return ByteStrings.of([*_PHRASES, *field_names, *map(msgspec.json.encode, classes)])


@kernel
def _write_predictions(
    columns: Columns, template: _Template, answers: Answers, lines: ByteStrings
) -> int:
    """Write a line for each record that has no error, and return the size of all. A line is

    {REPEATED, "label", "probability" or "reason", "top", "partition", "offset", "model",
    "explanation"}
    """
    out, words, why, to = lines.data, template.words, answers.explanations, 0
    classes = _FIELD_NAMES + len(template.repeated)

    def word(index: int, to: int) -> int:
        return copy(words.data, words.starts[index], words.ends[index], out, to)

    for row in range(len(answers.best)):
        lines.starts[row] = lines.ends[row] = to
        if columns.errors[row]:
            continue
        to, best = write_byte(ord("{"), out, to), answers.best[row]
        for index in range(len(template.repeated)):
            value_type, start, end = columns.spans[template.repeated[index], row]
            if value_type:
                to = word(_FIELD_NAMES + index, to)
                if value_type == STRING:
                    to = write_string(columns.data, start, end, out, to)
                else:
                    left, to = to, copy(columns.data, start, end, out, to)
                    for at in range(left, to):  # a pretty-printed list must fit on one line
                        out[at] = max(out[at], ord(" "))
                to = write_byte(ord(","), out, to)
                if index == 0 and not template.repeats_all:
                    break
        if best < 0:
            to = word(_REASONS - 1 - best, to)
        else:
            to = word(_PROBABILITY, word(classes + best, word(_LABEL, to)))
            to = _write_probability(answers.probabilities[row, best], out, to)
        if answers.top.shape[1] and (best >= 0 or best == UNCERTAIN):
            to = word(_TOP, to)
            for label in answers.top[row]:
                to = write_byte(ord(":"), out, word(classes + label, to))
                to = _write_probability(answers.probabilities[row, label], out, to)
                to = write_byte(ord(","), out, to)
            out[to - 1] = ord("}")
        for index in range(2 if answers.locations.shape[1] else 0):
            to = write_integer(answers.locations[index, row], 1, out, word(_PARTITION + index, to))
        to = write_integer(template.model_records, 1, out, word(_MODEL, to))
        if len(why.starts):
            to = copy(why.data, why.starts[row], why.ends[row], out, to)
        lines.ends[row] = write_byte(ord("}"), out, to)
        to = write_byte(ord("\n"), out, lines.ends[row])
    return to


@inlined
def _write_probability(value: float, out: Bytes, to: int) -> int:
    millionths = int(value * 1e6 + 0.5)
    to = write_byte(ord("."), out, write_byte(ord("0") + (millionths >= 10**6), out, to))
    return write_integer(millionths % 10**6, 6, out, to)
