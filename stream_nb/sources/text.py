"""A text file or stdin as lines, and lines of CSV as rows of cells."""

import codecs
import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, cast

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.options import STDIN

READ_BYTES = 128 << 10
HEAD_LINES = 200  # how far down a header may stand

QUOTED = r'"(?:[^"]|"")*+"'  # a value as CSV quotes it

type RowBatch = tuple[list[list[str]], Sequence[int]]  # rows, and the line on which each starts


class TextFile:
    """Only LF, CRLF and CR end a line. Lines come as they arrive, with no wait for more."""

    def __init__(self, path: str, name: str, encoding: str) -> None:
        self.path = path
        self.name = name
        self.prefix = f"{name}, line "
        self.lines: list[str] = []  # read, and not yet taken; at first, no blank one leads
        self.line_number = 1  # of the first of them
        self.done: float | None = None  # the fraction of the file read, where known
        self._pieces = self._decode(encoding)
        self._unfinished = ""  # the last line, until its end arrives
        while not self.lines and self._read_more():
            self.take(next((at for at, line in enumerate(self.lines) if line.strip()), None))

    def take(self, count: int | None = None) -> tuple[list[str], range]:
        """Remove the first lines, or all that have been read. Returns them and their numbers."""
        lines, first = self.lines[:count], self.line_number
        del self.lines[:count]
        self.line_number += len(lines)
        return lines, range(first, self.line_number)

    def __iter__(self) -> Iterator[tuple[list[str], range]]:
        while self.lines or self._read_more():
            yield self.take()

    def csv_rows(self, delimiter: str, width: int) -> Iterator[RowBatch]:
        while self.lines or self._read_more():
            rows = []
            with suppress(csv.Error):
                rows = list(csv_reader(self.lines, delimiter))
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

        reader = csv_reader(feed(), delimiter)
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
                end, reader = start + 1, csv_reader(feed(), delimiter)
            rows.append(row)
            start = end
        self.take(end)
        return rows, numbers

    def _read_more(self) -> bool:
        """Add at least one line to `lines`, unless the file has ended."""
        for piece in self._pieces:
            text = self._unfinished + piece
            *lines, self._unfinished = text.split("\n")
            if "\ufeff" in text:  # files joined end to end have a byte order mark at each seam
                lines = [line.lstrip("\ufeff") for line in lines]
            self.lines += lines
            if len(self._unfinished) > limits.RECORD_BYTES:
                raise too_large(f"{self.prefix}{self.line_number + len(self.lines)}")
            if lines:
                return True
        return False

    def _decode(self, encoding: str) -> Iterator[str]:
        """The text, piece by piece, with LF for each line end and after the last line."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        for data in self._read_bytes():
            try:
                text, nul, _ = decoder.decode(data, final=not data).partition("\0")
                problem = nul and " (it holds a NUL)"
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(error.encoding, "replace")
                text, problem = re.sub("\r\n?", "\n", before), f" ({error.reason})"
            if problem:
                line = self.line_number + len(self.lines) + text.count("\n")
                raise InputError(
                    f"{self.prefix}{line}: this is not {encoding.removesuffix('-sig')} text"
                    f"{problem}; name its encoding with --encoding, such as gbk, latin-1 or utf-16"
                )
            yield text
        yield "\n"

    def _read_bytes(self) -> Iterator[bytes]:
        """What has arrived, piece by piece, and an empty piece at the end."""
        piped, path = self.path == STDIN, Path(self.path)
        size = path.stat().st_size if not piped and path.is_file() else 0
        with nullcontext(sys.stdin.buffer) if piped else path.open("rb") as stream:
            while data := cast(io.BufferedReader, stream).read1(READ_BYTES):
                self.done = min(stream.tell() / size, 1.0) if size else None
                yield data
        yield b""


def csv_reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    # The csv module has only this one limit for the whole process, 128 kB by default.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.RECORD_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split_loosely(line: str, delimiter: str, where: str) -> list[str]:
    """A line that is not strict CSV, if it can be read only one way."""
    if delimiter == "\t":  # most TSV has no quoting, so its quotes are text
        return line.split("\t")
    with suppress(csv.Error):
        return list(next(csv_reader([re.sub(rf"({QUOTED})\s*", r"\1", line)], delimiter)))
    raise InputError(
        f'{where}: a quoted value does not end where its cell does; close the quote, and write "" '
        "for a quote inside it"
    )


def too_large(where: str) -> InputError:
    return InputError(f"{where}: the record is past the limit of {limits.RECORD_BYTES >> 20} MiB")
