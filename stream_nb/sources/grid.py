"""Rows of text cells to records: the part that tables and plain lines share."""

from collections.abc import Sequence
from itertools import compress
from operator import itemgetter

from stream_nb.errors import InputError
from stream_nb.sources import headers
from stream_nb.sources.decimals import Decimals
from stream_nb.sources.reading import SourceOptions

Columns = dict[str, list[str]]


class Grid:
    """One file's columns. `advice` ends the message about a row that does not fit them."""

    def __init__(
        self,
        names: Sequence[str],
        reading: SourceOptions,
        prefix: str,
        advice: str,
        label: str | None,
    ) -> None:
        self._names = names
        self._positions = headers.locate(names, reading, prefix.removesuffix(", line "))
        self._least = 1 + max(self._positions[name] for name in reading.required)
        self._title = {name: names[self._positions[name]].strip() for name in reading.required}
        self._reading = reading
        self._prefix = prefix
        self._advice = advice
        self._label = label
        self._decimals = Decimals()

    def columns(
        self, rows: list[list[str]], numbers: Sequence[int]
    ) -> tuple[Columns, Sequence[int]]:
        """Trimmed columns by name, and the line numbers of the rows that are records."""
        if set(map(len, rows)) != {len(self._names)}:
            self._fit(rows, numbers)
        columns = {
            name: list(map(str.strip, map(itemgetter(position), rows)))
            for name, position in self._positions.items()
        }
        if records := self._records(columns, rows):
            columns = {name: list(compress(cells, records)) for name, cells in columns.items()}
            numbers = list(compress(numbers, records))
        if numbers:
            self._decimals.rewrite(
                {name: columns[name] for name in self._reading.schema.named("number")},
                lambda index: f"{self._prefix}{numbers[index]}",
            )
        if self._label is not None:
            columns[self._reading.label] = [self._label] * len(numbers)
        return columns, numbers

    def _fit(self, rows: list[list[str]], numbers: Sequence[int]) -> None:
        """Pad the rows that lack only unneeded cells; refuse those whose cells may have shifted."""
        width = len(self._names)
        for row, number in zip(rows, numbers, strict=True):
            count = len(row)
            if count > width:
                fits = not "".join(row[width:]).strip()
            else:
                fits = count >= self._least or not "".join(row).strip()
                row += [""] * (width - count)
            if not fits:
                raise InputError(
                    f"{self._prefix}{number}: {count} {'value' if count == 1 else 'values'} for "
                    f"the columns {headers.listed(self._names)}; {self._advice}"
                )

    def _records(self, columns: Columns, rows: list[list[str]]) -> list[bool] | None:
        """False for each empty row and repeat of the header; None if there can be neither."""
        title = self._title
        empties = not any(map(all, columns.values()))
        repeats = len(title) > 1 and all(title[name] in columns[name] for name in title)
        if not (empties or repeats):
            return None
        records = list(map(bool, map(str.strip, map("".join, rows))))
        if repeats:
            header = tuple(title.values())
            cells = zip(*(columns[name] for name in title), strict=True)
            records = [kept and row != header for kept, row in zip(records, cells, strict=True)]
        return records


def widened(names: Sequence[str], head: Sequence[Sequence[str]]) -> Sequence[str]:
    """Names from --columns, and a blank for each further column that all of these rows have."""
    width = min((len(row) for row in head if "".join(row).strip()), default=0)
    return (*names, *[""] * (width - len(names)))
