"""Lines of CSV or TSV to rows of cells. A stray quote never swallows the rows below it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.text import Block, TextFile

if TYPE_CHECKING:
    from _csv import Reader

Cells = tuple[list[list[str]], Sequence[int]]  # rows, and the line on which each starts

_PADDED = re.compile(r'("(?:[^"]|"")*+")\s*')  # a quoted value and the spaces after it


def split(file: TextFile, separator: str, width: int) -> Iterator[Cells]:
    for block in file:
        rows = []
        with suppress(csv.Error):
            rows = list(reader(block.lines, separator))
        if len(rows) == len(block.lines):
            yield rows, block.numbers
        else:
            yield _row_by_row(file, block, separator, width)


def reader(lines: Iterable[str], separator: str, strict: bool = True) -> Reader:
    # The csv module has only this one limit for the whole process, 128 kB by default.
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _row_by_row(file: TextFile, block: Block, separator: str, width: int) -> Cells:
    """The rows that start in a block where some span lines or have broken quotes."""
    lines, count = block.lines, len(block.lines)
    start = end = 0  # the current row's lines

    def feed() -> Iterator[str]:
        nonlocal end
        size = 0
        while size <= limits.RECORD_BYTES:
            if end == len(lines):
                if (more := next(file, None)) is None:
                    return
                lines.extend(more.lines)
            size = len(lines[end]) + 1 + (size if end > start else 0)
            end += 1
            yield lines[end - 1] + "\n"

    rows, numbers = [], []
    parsed = reader(feed(), separator)
    while start < count:
        row = None
        with suppress(csv.Error):
            row = next(parsed)
        if row is None or (end > start + 1 and _whole_rows(lines[start:end], separator, width)):
            row = _odd_row(lines[start], separator, f"{file.prefix}{block.first + start}")
            end = start + 1
            parsed = reader(feed(), separator)
        rows.append(row)
        numbers.append(block.first + start)
        start = end
    file.unread(block.after(end))
    return rows, numbers


def _whole_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether TSV lines that two quotes happen to join are each a row by themselves."""
    if separator != "\t" or width == 1:
        return False
    return all(line.count("\t") >= width - 1 for line in lines if line)


def _odd_row(line: str, separator: str, where: str) -> list[str]:
    """A line that is not strict CSV, if it can be read only one way."""
    if separator == "\t":  # most TSV has no quoting, so its quotes are text
        return line.split("\t")
    unpadded = _PADDED.sub(r"\1", line)
    with suppress(csv.Error):
        return next(reader([unpadded], separator))
    raise InputError(
        f'{where}: a quoted value does not end where its cell does; close the quote, and write "" '
        "for a quote inside it"
    )
