"""What every source yields: chunks of JSON Lines that know where each record came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.options import SourceOptions
from stream_nb.sources.text import TextFile, too_large

CHUNK_BYTES = 512 << 10

type Item = tuple[str, object, str | None]  # an id, a value and a label

# A database may return types that JSON lacks, such as network addresses; those become text.
encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode_lines
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class Rows:
    jsonl: bytes  # one JSON object a record, each ending in a line feed
    prefix: str
    places: Sequence[int | str]  # for each record, a line number, row number or path
    done: float | None = None  # the fraction of the source read so far, where known

    def __len__(self) -> int:
        return len(self.places)

    def where(self, index: int) -> str:
        """Where a user can find this record, such as `words.csv, line 12`."""
        return f"{self.prefix}{self.places[index]}"


def starts_with_object(file: TextFile) -> bool:
    """Whether the first line is meant as a JSON object, and not as `text TAB label`."""
    line = file.lines[0].strip()
    return bool(re.match(r'\{\s*["}]', line)) and (line.endswith("}") or "\t" not in line)


def read_json_lines(file: TextFile, options: SourceOptions) -> Iterator[Rows]:
    """Pass the lines on unparsed."""
    if (opening := file.lines[0].strip()).startswith("[") or opening == "{":
        raise InputError(
            f"{file.prefix}{file.line_number}: this is a JSON array or indented JSON, but JSON "
            "Lines has one whole object on each line; `jq -c` converts it"
        )
    label = options.path_label(file.path)
    for batch, numbers in file:
        lines = list(map(str.strip, batch))
        places = numbers if all(lines) else list(compress(numbers, lines))
        if label is not None:
            lines = [line and _with_label(line, options.label, label) for line in lines]
        jsonl = "\n".join([*filter(None, lines), ""]).encode()
        yield from chunked(Rows(jsonl, file.prefix, places, file.done))


def _with_label(line: str, field: str, label: str) -> str:
    try:
        return msgspec.json.encode({**_members(line), field: label}).decode()
    except msgspec.DecodeError, RecursionError:
        # The record decoder reads more than strict JSON, such as NaN, and takes the last label.
        member = msgspec.json.encode({field: label}).decode()[1:]
        return f"{line[:-1]},{member}" if line.endswith("}") else line


def chunked(rows: Rows) -> Iterator[Rows]:
    """Cut rows at line ends into chunks of CHUNK_BYTES at most; a larger record goes alone."""
    jsonl, start, first = rows.jsonl, 0, 0
    while start < len(jsonl):
        end = (jsonl.rfind(b"\n", start, start + CHUNK_BYTES) + 1) or jsonl.index(b"\n", start) + 1
        if end - start - 1 > limits.RECORD_BYTES:
            raise too_large(rows.where(first))
        last = len(rows) if end == len(jsonl) else first + jsonl.count(b"\n", start, end)
        yield Rows(jsonl[start:end], rows.prefix, rows.places[first:last], rows.done)
        start, first = end, last


def gathered(
    items: Iterable[Item], field: str, options: SourceOptions, prefix: str, total: int
) -> Iterator[Rows]:
    """Chunks from large values, such as images, that come one at a time and fill one field."""
    jsonl, places = bytearray(), list[str]()
    for count, (place, value, label) in enumerate(items):
        record = {"id": place, field: value}
        line = encode([{**record, options.label: label} if options.labeled else record])
        if len(jsonl) + len(line) > CHUNK_BYTES:
            yield from chunked(Rows(bytes(jsonl), prefix, places, min(count / total, 1.0)))
            jsonl, places = bytearray(), []
        jsonl += line
        places.append(place)
    yield from chunked(Rows(bytes(jsonl), prefix, places, 1.0))


def encode_columns(columns: Mapping[str, Sequence[Any]]) -> bytes:
    """JSON Lines from columns of equal length."""
    return encode(list(map(_record_type(tuple(columns)), *columns.values(), strict=True)))


@lru_cache(maxsize=64)
def _record_type(names: tuple[str, ...]) -> Callable[..., object]:
    """A struct with these names, since structs are made and encoded far faster than dicts."""
    slots = {f"slot{index}": name for index, name in enumerate(names)}
    try:
        return msgspec.defstruct("Record", list(slots), rename=slots, gc=False)
    except ValueError:  # a struct cannot have a name that JSON must escape
        return lambda *values: dict(zip(names, values, strict=True))
