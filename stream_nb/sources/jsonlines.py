"""JSON Lines, passed on unparsed."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress

import msgspec

from stream_nb.errors import InputError
from stream_nb.sources.reading import SourceOptions
from stream_nb.sources.rows import Rows, chunked
from stream_nb.sources.text import TextFile

_OPENING = re.compile(r'\{\s*["}]')
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def opens(file: TextFile) -> bool:
    """Whether the first line is meant as a JSON object, and not as `text TAB label`."""
    line = file.head[0].strip()
    return bool(_OPENING.match(line)) and (line.endswith("}") or "\t" not in line)


def read(file: TextFile, reading: SourceOptions) -> Iterator[Rows]:
    opening = file.head[0].strip()
    if opening.startswith("[") or opening == "{":
        program = "." if opening == "{" else "'.[]'"
        raise InputError(
            f"{file.prefix}{next(file).first}: this is a JSON array or indented JSON, but JSON "
            f"Lines has one whole object on each line; `jq -c {program}` converts it"
        )
    label = reading.path_label(file.path)
    for block in file:
        lines = list(map(str.strip, block.lines))
        numbers: Sequence[int] = block.numbers
        if not all(lines):
            numbers, lines = list(compress(numbers, lines)), list(filter(None, lines))
        if label is not None:
            lines = [_with_label(line, reading.label, label) for line in lines]
        lines.append("")
        yield from chunked(Rows("\n".join(lines).encode(), file.prefix, numbers, file.done))


def _with_label(line: str, field: str, label: str) -> str:
    try:
        return msgspec.json.encode({**_members(line), field: label}).decode()
    except msgspec.DecodeError, RecursionError:
        return line  # the record decoder will say what is wrong with it
