"""What to tell a user whose records fit none of the options given, or are probably misread."""

import contextlib
import logging
import operator
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.columns import ABSENT
from stream_nb.formats.json import JsonFormat
from stream_nb.jit import Flags, Int32s
from stream_nb.settings import KINDS, TIMESTAMP, WAS, WEIGHT, ReadOptions

_WRAPPERS = JsonFormat(["schema", "payload", "op", "source", "payload.op", "payload.source"])
_ID_NAME = re.compile(r"(?:^|[._-])(?:id|uuid|key)$|Id$")
_TIME_NAME = re.compile(r"time|date|(?:^|[._-])(?:ts|at|ms|us|ns)$|At$")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)")
_CATEGORY_WORDS = 2  # a longer value is text, however often it repeats
_IMAGES = ("iVBORw0KGgo", "/9j/")  # how PNG and JPEG files start in base64
_VECTOR = 32  # a list of so many numbers is taken for an embedding
_LABELS = (
    *("label", "class", "type", "category", "target", "y", "tag"),
    *("team", "queue", "department", "intent", "sentiment", "verdict"),
)
_NAMES = 30  # the most that a message lists
_MANY_CLASSES = 20

log = logging.getLogger(__name__)


class FieldSummary(NamedTuple):
    path: str
    kind: str  # the field option that suits it; or id or time, for one that would teach nothing
    filled: float  # the share of records that have a value
    distinct: int
    example: Any


def refine_errors(values: ByteStrings, errors: Int32s, options: ReadOptions) -> None:
    """Name the cause where a record has a well-known shape that the options do not fit."""
    not_object = (errors == reasons.NOT_OBJECT) | (errors == reasons.NOT_MSGPACK)
    if len(rows := np.flatnonzero(not_object & (values.ends - values.starts > 4))):
        first, second = (values.data[values.starts[rows] + at] for at in (0, 1))
        errors[rows[(first <= 1) & (not options.schema_registry)]] = reasons.FRAMED  # magic byte
        errors[rows[first == ord("[")]] = reasons.JSON_ARRAY
        errors[rows[(first == ord('"')) & (second == ord("{"))]] = reasons.ENCODED_TWICE
    if options.format == "json" and len(rows := np.flatnonzero(errors == reasons.NO_FIELDS)):
        has = _WRAPPERS.parse(values.take(rows)).spans[:, :, 0] != ABSENT
        wrapped, event, wrapped_event = has.reshape(3, 2, -1).all(axis=1)
        errors[rows[wrapped & (options.envelope == "none")]] = reasons.ENVELOPED
        events = (event | wrapped_event) & (options.envelope != "debezium")
        errors[rows[events]] = reasons.CHANGE_EVENT


def suggest_options(values: list[bytes], options: ReadOptions, subject: str = "they") -> str:
    """Name the fields of these rejected records, and options that would fit them.

    >>> suggest_options([b'{"word": "pear", "type": "food"}'], ReadOptions())
    "they have the fields 'word', 'type'; try --text word --label type"
    """
    for format in "json", "msgpack":
        records, envelope = unwrap(decode_objects(values, format))
        if fields := summarise(records)[:_NAMES]:
            opening = f"{subject} have the fields {listed([field.path for field in fields])}"
            if not (flags := choose_flags(fields, options.label)):
                return f"{opening}; a labeled record needs a label and one more field"
            flags += ["--format", format] * (format != options.format)
            flags += ["--envelope", envelope] * (envelope != options.envelope)
            return f"{opening}; try {shlex.join(flags)}"
    if any(value[:1] in (b"\0", b"\1") for value in values):
        return f"{subject} start with a schema's id; try --schema-registry URL"
    if any(b"\t" in value for value in values):
        return f"{subject} look like lines of text, a tab and a label; try --format text"
    return f"{subject} are not JSON objects, msgpack maps, or lines with a tab before the label"


def decode_objects(values: Iterable[bytes], format: str) -> list[dict[str, Any]]:
    """Those of the values that are JSON objects, or msgpack maps."""
    records, decode = [], msgspec.json.decode if format == "json" else msgspec.msgpack.decode
    for value in values:
        with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
            records.append(decode(value, type=dict[str, Any]))
    return records


def unwrap(records: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """The records without any envelope, and the --envelope that they need."""
    payloads = [
        each["payload"] if "schema" in each and isinstance(each.get("payload"), dict) else each
        for each in records
    ]
    if any(map(_is_change_event, payloads)):
        rows = (each.get("after") if _is_change_event(each) else each for each in payloads)
        return [row if isinstance(row, dict) else {} for row in rows], "debezium"
    return payloads, "none" if all(map(operator.is_, payloads, records, strict=True)) else "connect"


def _is_change_event(record: dict[str, Any]) -> bool:
    return record.keys() >= {"op", "after"} and isinstance(record.get("source"), dict)


def summarise(records: Sequence[dict[str, Any]]) -> list[FieldSummary]:
    """Each path that has a value in some record, the commonest first."""
    values, counts = defaultdict[str, list[Any]](list), Counter[str]()
    for record in records:
        leaves = [leaf for key, value in record.items() for leaf in _leaves(key, value)]
        counts.update(dict.fromkeys((path for path, _ in leaves), 1))
        for path, value in leaves:
            values[path].append(value)
    return [
        FieldSummary(path, _kind(path, own), count / len(records), _distinct(own), own[0])
        for path, count in counts.most_common(limits.FIELDS)
        if (own := values[path])
    ]


def choose_flags(fields: Sequence[FieldSummary], label: str) -> list[str]:
    """Field options and --label for labeled records; none if there is too little to choose."""

    def unlikeliness(field: FieldSummary) -> tuple[bool, int, bool, int]:
        return field.path != label, _label_rank(field.path), field.distinct < 2, field.distinct

    singles = [
        each
        for each in _usable(fields)
        if each.kind not in ("tokens", "vector") and "*" not in each.path
    ]
    if not (chosen := min(reversed(singles), key=unlikeliness, default=None)):
        return []
    flags = field_flags([field for field in fields if field is not chosen])
    return flags and [*flags, "--label", chosen.path]


def field_flags(fields: Sequence[FieldSummary]) -> list[str]:
    return [word for field in _usable(fields) for word in (f"--{field.kind}", field.path)]


def is_label_name(path: str) -> bool:
    return _label_rank(path) < len(_LABELS)


def _label_rank(path: str) -> int:
    last = path.rpartition(".")[2].lower()
    return _LABELS.index(last) if last in _LABELS else len(_LABELS)


def _usable(fields: Sequence[FieldSummary]) -> list[FieldSummary]:
    named = (each for each in fields if each.path not in ("", WAS, WEIGHT))
    return [each for each in named if each.path.isprintable() and each.kind in KINDS]


def fields_of(record: bytes) -> list[str]:
    """The names in a JSON object, if it can be read."""
    try:
        return list(msgspec.json.decode(record, type=dict[str, msgspec.Raw]))
    except msgspec.DecodeError:  # such as a bare NaN, which the service's own reader accepts
        return []


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES])) + ", ..." * (len(names) > _NAMES)


def _leaves(path: str, value: Any, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """A value's paths. A list of strings is one value, and so is a map of counts or a vector."""
    if value is None or value in ("", [], {}) or depth > limits.NESTING:
        return
    if _is_vector(value):
        yield path, value
    elif isinstance(value, list) and not all(isinstance(each, str) for each in value):
        for at, each in enumerate(value[: limits.FIELDS]):
            step = "*" if isinstance(each, dict | list) else at
            yield from _leaves(f"{path}.{step}", each, depth + 1)
    elif isinstance(value, dict) and not (
        len(value) > _NAMES and set(map(type, value.values())) == {int}
    ):
        for key, each in value.items():
            yield from _leaves(f"{path}.{key}", each, depth + 1)
    else:
        yield path, value


def _is_vector(value: Any) -> bool:
    types = set(map(type, value)) if isinstance(value, list) else set()
    return float in types and types <= {int, float} and _VECTOR <= len(value) <= limits.VECTOR


def _distinct(values: list[Any]) -> int:
    return len(set(map(repr, values)))


def _kind(path: str, values: list[Any]) -> str:
    distinct, listed = _distinct(values), "*" in path.split(".")
    if all(map(_is_vector, values)):
        return "vector"
    if all(isinstance(value, list | dict) for value in values):
        return "tokens"
    is_text = all(isinstance(value, str) for value in values)
    if path == "id" or (_ID_NAME.search(path) and distinct == len(values)):
        return "id"
    if is_text and all(map(_UUID.fullmatch, values)):
        return "id"
    if path == TIMESTAMP or (is_text and all(map(_DATE.match, values))):
        return "time"
    if not listed and all(type(value) in (int, float) for value in values):
        return "time" if _TIME_NAME.search(path) and min(values) > 1e9 else "number"
    if not listed and all(isinstance(v, bytes) or str(v).startswith(_IMAGES) for v in values):
        return "image"
    is_prose = any(len(str(value).split()) > _CATEGORY_WORDS for value in values)
    if type(values[0]) is bool or (distinct * 5 <= len(values) >= 50 and not is_prose):
        return "text" if listed and not is_text else "tokens" if listed else "category"
    return "text"


class UnfilledFields:
    """Finds the fields that no record fills, as when a name is mistyped."""

    def __init__(self, names: Sequence[str]) -> None:
        self.records = 0
        self._names, self._filled = names, np.zeros(len(names), np.bool_)

    def observe(self, present: Flags) -> None:
        """`present` is [record, field]."""
        self.records += len(present)
        self._filled |= present.any(axis=0)

    def warn(self) -> None:
        empty = [name for name, filled in zip(self._names, self._filled, strict=True) if not filled]
        if empty and self.records:
            log.warning("no record has a value in %s; check the name", ", ".join(map(repr, empty)))


def warn_of_similar_labels(labels: Iterable[str]) -> None:
    """Name the first two classes that differ only in case, spaces, accents' form or a `.0`."""
    seen: dict[str, str] = {}
    for label in sorted(labels):
        folded = unicodedata.normalize("NFKC", label).casefold().strip()
        first = seen.setdefault(re.sub(r"(?<=\d)\.0+$", "", folded), label)
        if first != label:
            log.warning("%a and %a look alike, but are counted as two classes", first, label)
            return


def warn_of_unique_labels(classes: int, records: int) -> None:
    if classes > max(_MANY_CLASSES, 0.8 * records):
        log.warning(
            f"{records:,} records have {classes:,} different labels. If the wrong column is read "
            "as the label, give --label, or name the columns, as in --columns label,text"
        )
