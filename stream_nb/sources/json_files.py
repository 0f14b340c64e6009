"""JSON Lines, JSON arrays and indented JSON. Each record's own text is passed on."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, compress

import msgspec

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.options import SourceOptions
from stream_nb.sources.rows import Rows, chunked
from stream_nb.sources.streams import TextStream, too_large
from stream_nb.sources.text import LineReader

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# This only finds where a value ends, so numbers need no converting.
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")


def looks_like_json(stream: TextStream) -> bool:
    """Whether the text starts with an object or a list of them, and not as `text TAB label`."""
    start = stream.start.lstrip()
    line = start.partition("\n")[0].strip()
    opens = re.match(r'(\[\s*)?\{(\s*["}]|\s*$)', start)
    return bool(opens) and (line.endswith("}") or "\t" not in line)


def read(stream: TextStream, options: SourceOptions) -> Iterator[Rows]:
    start = stream.start.lstrip()
    first_line, ended, _ = start.partition("\n")
    one_a_line = not start.startswith("[") and not (ended and first_line.strip()[-1:] in "{[,")
    prefix = f"{stream.name}, {'line' if one_a_line else 'record'} "
    label = options.path_label(stream.path)
    for records, places in _lines(stream) if one_a_line else _values(stream, prefix):
        if label is not None:
            records = [_with_label(record, options.label, label) for record in records]
        jsonl = "\n".join([*records, ""]).encode()
        yield from chunked(Rows(jsonl, prefix, places, stream.done))


def _lines(stream: TextStream) -> Iterator[tuple[list[str], Sequence[int]]]:
    for batch, numbers in LineReader(stream):
        if all(lines := list(map(str.strip, batch))):
            yield lines, numbers
        else:
            yield list(filter(None, lines)), list(compress(numbers, lines))


def _values(stream: TextStream, prefix: str) -> Iterator[tuple[list[str], Sequence[int]]]:
    """The records of an array, or those that follow each other, each made into one line."""
    text, count, depth, problem = "", 0, 0, ""
    retry_at = 0  # a long record is scanned again only when its text has doubled
    for piece in chain(stream, [None]):
        text += piece or ""
        if piece is not None and len(text) < retry_at:
            continue
        records, end = list[str](), 0
        while True:
            gap = _BETWEEN_RECORDS.match(text, end)
            assert gap  # it may be empty
            depth += gap[0].count("[") - gap[0].count("]")
            start = end = gap.end()
            if start == len(text):
                break
            if text[start] != "{" or depth not in (0, 1):
                raise InputError(f"{prefix}{count + len(records) + 1}: this is not a JSON object")
            try:
                _, end = _scan(text, start)
            except json.JSONDecodeError as error:  # the rest may be still to come
                problem = error.msg.removesuffix(" at").removesuffix(" starting")
                break
            except RecursionError:
                raise InputError(
                    f"{prefix}{count + len(records) + 1}: it is nested past the limit of "
                    f"{limits.NESTING} levels"
                ) from None
            records.append(text[start:end].replace("\n", " "))
        yield records, range(count + 1, count + 1 + len(records))
        text, count = text[end:], count + len(records)
        retry_at = min(2 * len(text), limits.RECORD_BYTES)
        if len(text) > limits.RECORD_BYTES:
            raise InputError(f"{too_large(f'{prefix}{count + 1}')}, or is not JSON ({problem})")
    if text:
        raise InputError(f"{prefix}{count + 1}: this is not JSON ({problem})")
    if depth:
        raise InputError(f"{stream.name}: the array's brackets do not match; is it cut short?")


def _with_label(line: str, field: str, label: str) -> str:
    try:
        return msgspec.json.encode({**_members(line), field: label}).decode()
    except msgspec.DecodeError, RecursionError:
        # The record decoder reads more than strict JSON, such as NaN, and takes the last label.
        member = msgspec.json.encode({field: label}).decode()[1:]
        return f"{line[:-1]},{member}" if line.endswith("}") else line
