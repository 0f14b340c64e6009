"""Plain lines: values between tabs, in which quotes are text."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence

from stream_nb.errors import InputError
from stream_nb.settings import Schema
from stream_nb.sources import headers, quoting
from stream_nb.sources.decimals import NUMBER
from stream_nb.sources.grid import Grid, widened
from stream_nb.sources.reading import SourceOptions
from stream_nb.sources.rows import Rows, chunked, encode_columns
from stream_nb.sources.text import TextFile

log = logging.getLogger(__name__)

_ALL_QUOTED = re.compile(r'"(?:[^"]|"")*+"(?:\t"(?:[^"]|"")*+")+')


def read(file: TextFile, reading: SourceOptions) -> Iterator[Rows]:
    expected = _names(reading)
    # The exception is an export that put quotes round every value.
    quoted = all(_ALL_QUOTED.fullmatch(line) for line in file.head if line)
    head = list(quoting.reader(file.head, "\t")) if quoted else _split(file.head, reading)
    skipped, names = headers.find_unexpected(head, expected, reading, file.name)
    file.skip(skipped)
    head = head[skipped:]
    if reading.columns:
        names = widened(names, head)
    elif reading.labeled and reading.label_from and _ends_in_numbers(head, len(names)):
        log.warning("%s: ignoring its last column of numbers; --columns can name it", file.name)
        names = (*names, "")
    guessed = reading.labeled and not (reading.columns or reading.label_from or skipped)
    guard = _LabelGuard(file.name) if guessed else None
    grid = Grid(names, reading, file.prefix, _advice(reading), reading.path_label(file.path))
    bare = ((_split(block.lines, reading), block.numbers) for block in file)
    for rows, lines in quoting.split(file, "\t", len(names)) if quoted else bare:
        columns, numbers = grid.columns(rows, lines)
        if guard:
            guard.check(columns[reading.label])
        yield from chunked(Rows(encode_columns(columns), file.prefix, numbers, file.done))


def parse_line(line: str, reading: SourceOptions) -> dict[str, object]:
    """The record of one bare line, as typed at a prompt. A blank line has no fields.

    >>> schema = Schema.of(category="sky", number="wind")
    >>> parse_line("sunny  3,5", SourceOptions(schema, labeled=False))
    {'sky': 'sunny', 'wind': '3.5'}
    """
    # Between spaces, one value too many is more likely a slip than a label.
    names = _names(reading) if reading.columns or "\t" in line else reading.required
    grid = Grid(names, reading, "", "type one value for each, with spaces or tabs between", None)
    try:
        columns, _ = grid.columns(_split([line], reading), [0])
    except InputError as error:
        raise InputError(str(error).removeprefix("0: ")) from None
    return {name: cells[0] for name, cells in columns.items() if cells}


def _names(reading: SourceOptions) -> Sequence[str]:
    if reading.columns:
        return headers.given(reading)
    # An unlabeled line may still end in a label, which gets a column that nothing reads.
    return reading.required if reading.labeled else (*reading.required, "")


def _split(lines: list[str], reading: SourceOptions) -> list[list[str]]:
    """Split at tabs. With category or number fields, a line that has none splits at spaces."""
    schema = reading.schema
    if not (schema.named("category") or schema.named("number")):
        return [line.split("\t") for line in lines]
    names = reading.columns or reading.required
    if len(names) == 1:
        return [line.split("\t") for line in lines]
    prose = _prose_column(names, schema)
    return [line.split("\t") if "\t" in line else _words(line, len(names), prose) for line in lines]


def _prose_column(names: Sequence[str], schema: Schema) -> int | None:
    """The position of the only column whose value may hold spaces."""
    prose = (*schema.named("text"), *schema.named("tokens"))
    return names.index(prose[0]) if len(prose) == 1 and prose[0] in names else None


def _words(line: str, width: int, prose: int | None) -> list[str]:
    words = line.split()
    if prose is not None and len(words) > width:
        end = prose + len(words) - width + 1
        words[prose:end] = [" ".join(words[prose:end])]
    return words


def _advice(reading: SourceOptions) -> str:
    advice = "put one tab between values, or name the columns with --columns"
    if reading.labeled and not reading.label_from:
        return f"{advice}; --label-from file takes the label from the file's name"
    return advice


def _mostly_numbers(cells: Collection[str]) -> bool:
    """Published counts have typos, such as `125472s`, so nine in ten is enough."""
    return bool(cells) and sum(map(bool, map(NUMBER.fullmatch, cells))) >= 0.9 * len(cells)


def _ends_in_numbers(head: list[list[str]], width: int) -> bool:
    return _mostly_numbers(["".join(row[width:]) for row in head if "".join(row).strip()])


class _LabelGuard:
    """Refuses a `word TAB frequency` list, which would make a class of every frequency."""

    MANY = 100
    MANY_IF_RARELY_REPEATED = 20

    def __init__(self, source: str) -> None:
        self._source = source
        self._labels: set[str] = set()
        self._rows = 0

    def check(self, labels: list[str]) -> None:
        if len(self._labels) > self.MANY:
            return
        self._labels.update(labels)
        self._rows += len(labels)
        count = len(self._labels)
        rarely_repeated = count > max(self.MANY_IF_RARELY_REPEATED, 0.8 * self._rows)
        if (count > self.MANY or rarely_repeated) and _mostly_numbers(self._labels):
            raise InputError(
                f"{self._source}: its first {self._rows:,} lines end in {count:,} different "
                "numbers, which look like counts and not labels; if so, use --columns text,count "
                "--label-from file, and if they are labels, say so with --columns text,label"
            )
