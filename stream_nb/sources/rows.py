"""What every source yields: chunks of JSON Lines that know where each record came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from stream_nb import limits
from stream_nb.sources.options import SourceOptions
from stream_nb.sources.streams import too_large

CHUNK_BYTES = 512 << 10

type Item = tuple[str, object, str | None]  # an id, a value and a label

# A database may return types that JSON lacks, such as network addresses; those become text.
encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode_lines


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


def with_label(
    columns: Mapping[str, Sequence[Any]], options: SourceOptions, label: str | None
) -> Mapping[str, Sequence[Any]]:
    """The columns, and the label that the path gives to every record, if it gives one."""
    if label is None:
        return columns
    return {**columns, options.label: [label] * len(next(iter(columns.values())))}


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
