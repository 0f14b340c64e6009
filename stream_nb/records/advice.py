"""What to tell a user whose records fit none of the options given."""

import contextlib
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_nb.settings import WAS, WEIGHT, ReadOptions

_IMAGES = ("iVBORw0KGgo", "/9j/")  # how PNG and JPEG files start in base64
_LABELS = ("label", "class", "type", "category", "target", "y", "tag")
_NAMES = 30  # the most that a message lists


def advise(values: list[bytes], rules: ReadOptions, subject: str = "they") -> str:
    """Name the fields of these rejected records, and options that would fit them.

    >>> advise([b'{"word": "pear", "type": "food"}'], ReadOptions())
    "they have the fields 'word', 'type'; try --text word --label type"
    """
    for format, decode in (("json", msgspec.json.decode), ("msgpack", msgspec.msgpack.decode)):
        records: list[dict[str, Any]] = []
        for value in values:
            with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
                records.append(decode(value, type=dict[str, Any]))
        if any(records):
            switch = f" --format {format}" * (format != rules.format)
            with contextlib.suppress(RecursionError):
                return f"{subject} have {_for_fields(records, rules.label)}{switch}"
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
    found = f"the fields {listed(names)}"
    if len(columns) < 2:
        return f"{found}; a labeled record needs a label and one more field"
    fewest = min(reversed(columns), key=lambda name: len(set(map(repr, columns[name]))))
    label = next((name for name in (label, *_LABELS) if name in columns), fewest)
    options = [
        f"--{_kind(column)} {shlex.quote(name)}"
        for name, column in columns.items()
        if name != label
    ]
    return f"{found}; try {' '.join(options)} --label {shlex.quote(label)}"


def _kind(column: list[Any]) -> str:
    if all(type(value) in (int, float) for value in column):
        return "number"
    if all(isinstance(value, list | dict) for value in column):
        return "tokens"
    if all(isinstance(value, bytes) or str(value).startswith(_IMAGES) for value in column):
        return "image"
    return "category" if len(set(map(repr, column))) * 5 <= len(column) >= 50 else "text"
