"""Rows of text cells to records: the part that tables and plain lines share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, compress
from operator import itemgetter

from stream_nb.errors import InputError
from stream_nb.sources.options import SourceOptions, listed
from stream_nb.sources.rows import Rows, chunked, encode_columns, with_label
from stream_nb.sources.text import RowBatch

type TextColumns = dict[str, list[str]]
type ColumnBatch = tuple[TextColumns, Sequence[int]]  # with each record's line number

IGNORED = "(ignored)"  # the name of a column that the user did not name

# Full-width forms and the minus sign, as ASCII. NFKC would also make 102 of 10².
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}

# These patterns search a batch's number cells at once, with a NUL on each side of each cell.
_OTHER = {".": ",", ",": "."}
_THOUSANDS = {mark: f"{_OTHER[mark]} '’\xa0\u202f" for mark in ".,"}
_GROUPED = {
    mark: rf"[-+]?[1-9]\d{{0,2}}(?:[{_THOUSANDS[mark]}]\d{{3}})+(?:[{mark}]\d+)?(?=\0)"
    for mark in ".,"
}
_NUMBER = {mark: rf"{_GROUPED[mark]}|[-+]?\d*(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?\0" for mark in ".,"}


def split_columns(
    batches: Iterable[RowBatch], names: Sequence[str], options: SourceOptions, prefix: str, fix: str
) -> Iterator[ColumnBatch]:
    """The trimmed columns that `options` wants, without empty rows and repeats of the header.

    `fix` ends the message about a row that does not fit the columns.
    """
    positions = options.positions(names, prefix.rpartition(", ")[0])
    needed = [positions[name] for name in options.required]
    named = [position for position, name in enumerate(names) if name.strip()]
    # One cell is too little to tell a repeat of the header from a record.
    header = itemgetter(*(needed if len(needed) > 1 else named)) if len(named) > 1 else None
    names, first = [name.strip() for name in names], options.required[0]
    decimals = _DecimalMark(options.schema.named("number"), prefix)
    for rows, numbers in batches:
        if set(map(len, rows)) != {len(names)}:
            for row, number in zip(rows, numbers, strict=True):
                # In a row that is too long or short, the cells may have shifted.
                spare = row[named[-1] + 1 :] if len(row) > len(names) else ()
                if "".join(row if len(row) <= max(needed) else spare).strip():
                    count = f"{len(row)} {'value' if len(row) == 1 else 'values'}"
                    where = f"{prefix}{number}: " if prefix else ""
                    raise InputError(f"{where}{count} for the columns {listed(names)}; {fix}")
                row += [""] * (len(names) - len(row))
        columns = {
            name: list(map(str.strip, map(itemgetter(position), rows)))
            for name, position in positions.items()
        }
        is_record = None
        if not any(map(all, columns.values())):
            is_record = list(map(str.strip, map("".join, rows)))
        if header and names[needed[0]] in columns[first]:
            trimmed = [list(map(str.strip, row)) for row in rows]
            is_record = ["" if header(row) == header(names) else "".join(row) for row in trimmed]
        if is_record:
            columns = {name: list(compress(cells, is_record)) for name, cells in columns.items()}
            numbers = list(compress(numbers, is_record))
        if numbers:
            columns |= decimals.normalise(columns, numbers)
            yield columns, numbers


def encode_batch(
    batch: ColumnBatch, options: SourceOptions, label: str | None, prefix: str, done: float | None
) -> Iterator[Rows]:
    columns, numbers = batch
    return chunked(Rows(encode_columns(with_label(columns, options, label)), prefix, numbers, done))


class _DecimalMark:
    """Rewrites one file's numbers with a decimal point and no thousands separators.

    `1,234` and `1.234` can each be read two ways. The file's other numbers decide, and if they
    disagree, at any point in the file, it is refused.
    """

    def __init__(self, names: Sequence[str], prefix: str) -> None:
        self._names, self._prefix = names, prefix
        self._marks: set[str] = set()  # of the numbers that can be read only one way
        # For the first `1.234` and `1,234`: the mark that would put it in doubt, and where it is.
        self._ambiguous: dict[str, tuple[str, str]] = {}

    def normalise(self, columns: TextColumns, numbers: Sequence[int]) -> TextColumns:
        """The number columns that needed a change."""
        written = "\0".join(["", *("\0".join(columns[name]) for name in self._names), ""])
        text = written if written.isascii() else written.translate(_TO_ASCII)
        for mark, other in _OTHER.items():
            possible = mark in text or re.search(rf"[{other}]\d{{3}}[{other}]", text)
            only_this = rf"\0(?={_NUMBER[mark]})(?!{_NUMBER[other]})"
            if mark not in self._marks and possible and re.search(only_this, text):
                self._marks.add(mark)
        for sign in _OTHER:
            if sign in self._ambiguous or not re.search(rf"[{sign}]\d\d\d\0", text):
                continue
            if match := re.search(rf"\0([-+]?[1-9]\d{{0,2}}[{sign}]\d{{3}})\0", text):
                column, row = divmod(text.count("\0", 0, match.start()), len(numbers))
                line = f"{self._prefix}{numbers[row]}: " if self._prefix else ""
                # A point groups thousands only beside a number such as 1.234,5.
                comma = "," in self._marks and (sign == "," or re.search(r"\.\d{3}[.,]", text))
                where = f"{line}{match[1]!r} in {self._names[column]!r}"
                self._ambiguous[sign] = "." if comma else ",", where
        for sign, (contrary, where) in self._ambiguous.items():
            if contrary in self._marks or (sign == "," and not self._marks):
                raise InputError(
                    f"{where} could hold a decimal mark or a thousands separator, and the file's "
                    "other numbers do not settle which; write numbers as 1234.5"
                )
        plain = text
        for mark in self._marks or ".":
            if any(sign in plain for sign in _THOUSANDS[mark]):
                plain = re.sub(rf"\0{_GROUPED[mark]}", partial(_ungrouped, mark), plain)
        if "," in self._marks:
            plain = plain.replace(",", ".")
        if plain == written:
            return {}
        cells = batched(plain[1:-1].split("\0"), len(numbers), strict=True)
        return dict(zip(self._names, map(list, cells), strict=True))


def _ungrouped(mark: str, number: re.Match[str]) -> str:
    return re.sub(f"[{_THOUSANDS[mark]}]", "", number[0])
