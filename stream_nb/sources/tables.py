"""CSV and TSV: finding the separator and the header."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from stream_nb.sources import headers, quoting
from stream_nb.sources.grid import Grid, widened
from stream_nb.sources.reading import SourceOptions
from stream_nb.sources.rows import Rows, chunked, encode_columns
from stream_nb.sources.text import TextFile

SEPARATORS = ",\t;|"
_DECLARED = re.compile(r'"?sep=([^"\w])"?[,;\s]*', re.IGNORECASE)  # Excel's first line


def read(file: TextFile, reading: SourceOptions, usual: str) -> Iterator[Rows]:
    separators = usual + SEPARATORS.replace(usual, "")
    if declared := _DECLARED.fullmatch(file.head[0]):
        separators = declared[1]
        file.skip(1)
    if not file.head:
        return
    separator, names = (_by_columns if reading.columns else _by_header)(file, reading, separators)
    advice = f"give each column a value, and put quotes round any that holds {separator!r}"
    grid = Grid(names, reading, file.prefix, advice, reading.path_label(file.path))
    for rows, lines in quoting.split(file, separator, len(names)):
        columns, numbers = grid.columns(rows, lines)
        yield from chunked(Rows(encode_columns(columns), file.prefix, numbers, file.done))


def _by_header(
    file: TextFile, reading: SourceOptions, separators: str
) -> tuple[str, Sequence[str]]:
    """Skip past the first row that holds the wanted names under one of the separators."""
    candidates = [
        (len(headers.missing(row, reading)), end, row, separator)
        for separator in separators
        for row, end in _head(file, separator)
    ]
    if matches := [candidate for candidate in candidates if not candidate[0]]:
        _, end, row, separator = min(matches, key=lambda match: (match[1], -len(match[2])))
    else:  # the likeliest header, for the message that lists the columns found
        _, end, row, separator = min(
            candidates, key=lambda near: (near[0], sum(map(bool, near[2])) < 2, near[1])
        )
    file.skip(end)
    return separator, headers.without_trailing_blanks(row)


def _by_columns(
    file: TextFile, reading: SourceOptions, separators: str
) -> tuple[str, Sequence[str]]:
    """Take the separator that gives the most rows a cell for each name in --columns."""
    given = headers.given(reading)
    heads = {separator: _head(file, separator) for separator in separators}

    def fit(separator: str) -> int:
        return sum(len(row) >= len(given) for row, _ in heads[separator])

    separator = max(separators, key=fit)
    head = [row for row, _ in heads[separator]]
    skipped, names = headers.find_unexpected(head, given, reading, file.name)
    if skipped:
        file.skip(heads[separator][skipped - 1][1])
    # With one name no separator stands out, and a second cell may be the rest of the text.
    return separator, widened(names, head[skipped:]) if len(names) > 1 else names


def _head(file: TextFile, separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the count of lines up to its end."""
    reader = quoting.reader(file.head, separator, strict=False)
    rows = []
    with suppress(csv.Error):  # reading the rows in earnest will name the line
        for row in reader:
            rows.append((row, reader.line_num))
    return rows
