"""A stream of text as lines, and lines of CSV as rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.streams import TextStream, too_large

HEAD_LINES = 200  # how far down a header may stand

QUOTED = r'"(?:[^"]|"")*+"'  # a value as CSV quotes it

type Head = dict[int, list[str]]  # a file's first rows, by the line on which each ends
type RowBatch = tuple[list[list[str]], Sequence[int]]  # rows, and the line on which each starts


class LineReader:
    """The lines of a stream, in batches of those that have arrived."""

    def __init__(self, stream: TextStream) -> None:
        self.stream = stream
        self.prefix = f"{stream.name}, line "
        self.lines: list[str] = []  # read, and not yet taken; at first, no blank one leads
        self.line_number = 1  # of the first of them
        self._pieces = chain(stream, ["\n"])  # which ends the last line
        self._unfinished = ""  # the last line, until its end arrives
        while not self.lines and self._read_more():
            self.take(next((at for at, line in enumerate(self.lines) if line.strip()), None))

    def take(self, count: int | None = None) -> tuple[list[str], range]:
        """Remove the first lines, or all that have been read. Returns them and their numbers."""
        lines, first = self.lines[:count], self.line_number
        del self.lines[:count]
        self.line_number += len(lines)
        return lines, range(first, self.line_number)

    def skip_through(self, line_number: int) -> None:
        self.take(max(0, line_number + 1 - self.line_number))

    def csv_head(self, delimiter: str) -> Head:
        reader = _csv_reader(self.lines[:HEAD_LINES], delimiter, strict=False)
        head = {}
        for row in reader:
            head[self.line_number - 1 + reader.line_num] = row
        return head

    def __iter__(self) -> Iterator[tuple[list[str], range]]:
        while self.lines or self._read_more():
            yield self.take()

    def csv_rows(self, delimiter: str, width: int) -> Iterator[RowBatch]:
        while self.lines or self._read_more():
            rows = []
            with suppress(csv.Error):
                rows = list(_csv_reader(self.lines, delimiter))
            if len(rows) == len(self.lines):
                yield rows, self.take()[1]
            else:
                yield self._row_by_row(delimiter, width)

    def _row_by_row(self, delimiter: str, width: int) -> RowBatch:
        """Rows that span lines or have broken quotes. A stray quote never swallows other rows."""
        rows, numbers, stop = [], [], len(self.lines)
        start = end = 0  # the current row's lines

        def feed() -> Iterator[str]:
            nonlocal end
            size = 0
            while size <= limits.RECORD_BYTES and (end < len(self.lines) or self._read_more()):
                size = len(self.lines[end]) + 1 + (size if end > start else 0)
                end += 1
                yield self.lines[end - 1] + "\n"

        reader = _csv_reader(feed(), delimiter)
        while start < stop:
            numbers.append(self.line_number + start)
            try:
                row = next(reader)
            except csv.Error:
                row = None
            if delimiter == "\t" and width > 1 and end > start + 1:
                # Two stray quotes can join lines of TSV that are each a whole row.
                tabs = min(line.count("\t") for line in self.lines[start:end] if line)
                row = row if tabs < width - 1 else None
            if row is None:
                row = _split_loosely(self.lines[start], delimiter, f"{self.prefix}{numbers[-1]}")
                end, reader = start + 1, _csv_reader(feed(), delimiter)
            rows.append(row)
            start = end
        self.take(end)
        return rows, numbers

    def _read_more(self) -> bool:
        """Add at least one line to `lines`, unless the file has ended."""
        parts, size = [self._unfinished], len(self._unfinished)
        for piece in self._pieces:
            parts.append(piece)
            if "\n" in piece:
                text = "".join(parts)
                *lines, self._unfinished = text.split("\n")
                if "\ufeff" in text:  # files joined end to end have a byte order mark at each seam
                    lines = [line.lstrip("\ufeff") for line in lines]
                self.lines += lines
                return True
            if (size := size + len(piece)) > limits.RECORD_BYTES:
                raise too_large(f"{self.prefix}{self.line_number + len(self.lines)}")
        return False


def _csv_reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    # The csv module has only this one limit for the whole process, 128 kB by default.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.RECORD_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split_loosely(line: str, delimiter: str, where: str) -> list[str]:
    """A line that is not strict CSV, if it can be read only one way."""
    if delimiter == "\t":  # most TSV has no quoting, so its quotes are text
        return line.split("\t")
    with suppress(csv.Error):
        return list(next(_csv_reader([re.sub(rf"({QUOTED})\s*", r"\1", line)], delimiter)))
    raise InputError(
        f'{where}: a quoted value does not end where its cell does; close the quote, and write "" '
        "for a quote inside it"
    )
