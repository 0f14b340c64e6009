"""What to tell a user whose records fit none of the options given, or are probably misread."""

import contextlib
import logging
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.jit import Flags
from stream_nb.settings import WAS, WEIGHT, ReadOptions

_IMAGES = ("iVBORw0KGgo", "/9j/")  # how PNG and JPEG files start in base64
_LABELS = ("label", "class", "type", "category", "target", "y", "tag")
_NAMES = 30  # the most that a message lists
_MANY_CLASSES = 20

log = logging.getLogger(__name__)


def suggest_options(values: list[bytes], options: ReadOptions, subject: str = "they") -> str:
    """Name the fields of these rejected records, and options that would fit them.

    >>> suggest_options([b'{"word": "pear", "type": "food"}'], ReadOptions())
    "they have the fields 'word', 'type'; try --text word --label type"
    """
    for format, decode in (("json", msgspec.json.decode), ("msgpack", msgspec.msgpack.decode)):
        records: list[dict[str, Any]] = []
        for value in values:
            with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
                records.append(decode(value, type=dict[str, Any]))
        if any(records):
            switch = f" --format {format}" * (format != options.format)
            with contextlib.suppress(RecursionError):
                return f"{subject} have {_for_fields(records, options.label)}{switch}"
    if any(b"\t" in value for value in values):
        return f"{subject} look like lines of text, a tab and a label; try --format text"
    return f"{subject} are not JSON objects, msgpack maps, or lines with a tab before the label"


def fields_of(record: bytes) -> list[str]:
    """The names in a JSON object, if it can be read."""
    try:
        return list(msgspec.json.decode(record, type=dict[str, msgspec.Raw]))
    except msgspec.DecodeError:  # such as a bare NaN, which the service's own reader accepts
        return []


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES])) + ", ..." * (len(names) > _NAMES)


def _for_fields(records: list[dict[str, Any]], label: str) -> str:
    counts = Counter(name for record in records for name in record)
    names = [name for name, _ in counts.most_common(_NAMES)]
    columns = {
        name: [record[name] for record in records if record.get(name) is not None]
        for name in names
        if name not in ("", "id", WAS, WEIGHT) and name.isprintable()
    }
    fields = f"the fields {listed(names)}"
    if len(columns) < 2:
        return f"{fields}; a labeled record needs a label and one more field"
    fewest = min(reversed(columns), key=lambda name: len(set(map(repr, columns[name]))))
    label = next((name for name in (label, *_LABELS) if name in columns), fewest)
    flags = [
        f"--{_kind(column)} {shlex.quote(name)}"
        for name, column in columns.items()
        if name != label
    ]
    return f"{fields}; try {' '.join(flags)} --label {shlex.quote(label)}"


def _kind(column: list[Any]) -> str:
    if all(type(value) in (int, float) for value in column):
        return "number"
    if all(isinstance(value, list | dict) for value in column):
        return "tokens"
    if all(isinstance(value, bytes) or str(value).startswith(_IMAGES) for value in column):
        return "image"
    return "category" if len(set(map(repr, column))) * 5 <= len(column) >= 50 else "text"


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
