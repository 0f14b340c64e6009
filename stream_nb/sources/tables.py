"""CSV, TSV and plain lines: how each is split into cells, and which row is its header."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from stream_nb.errors import InputError
from stream_nb.sources.columns import IGNORED, ColumnBatch, split_columns
from stream_nb.sources.options import SourceOptions, fold, listed
from stream_nb.sources.rows import Rows, chunked, encode_columns
from stream_nb.sources.text import HEAD_LINES, QUOTED, TextFile, csv_reader

log = logging.getLogger(__name__)

_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\w])"?[,;\s]*', re.IGNORECASE)  # Excel's first line
_is_number = re.compile(r"\s*[-+]?[\d.,]+\s*").fullmatch
_COMMON_LABEL_NAMES = {"label", "labels", "class", "type", "category", "target", "tag", "sentiment"}
_COMMON_TEXT_NAMES = {"text", "word", "words", "sentence", "message", "review", "content"}

type Head = dict[int, list[str]]  # a file's first rows, each under the count of lines to its end


def read_table(file: TextFile, options: SourceOptions, usual_delimiter: str) -> Iterator[Rows]:
    delimiters = usual_delimiter + ",\t;|"
    if declared := _DECLARED_DELIMITER.fullmatch(file.lines[0]):
        delimiters = declared[1]
        file.take(1)
    heads = {delimiter: _csv_head(file, delimiter) for delimiter in delimiters}
    if given := options.given_columns():
        fits = {one: sum(len(row) >= len(given) for row in heads[one].values()) for one in heads}
        delimiter = max(fits, key=fits.__getitem__)
        names = _take_optional_header(file, heads[delimiter], given, options) or given
        if len(names) > 1:  # with one name, a second cell may be the rest of the text
            names = _widened(names, _csv_head(file, delimiter).values())
    elif file.lines:
        ranks = {
            # Where no row has every name, the likeliest header goes into the error's message.
            (one, end): (len(missing), bool(missing) and sum(map(bool, row)) < 2, end, -len(row))
            for one in heads
            for end, row in heads[one].items()
            for missing in [options.missing_from(row)]
        }
        delimiter, end = min(ranks, key=ranks.__getitem__)
        names = _take_header(file, heads[delimiter], end, options)
    else:
        return iter(())
    fix = f"give each column a value, and put quotes round any that holds {delimiter!r}"
    rows = file.csv_rows(delimiter, len(names))
    return _encode(split_columns(rows, names, options, file.prefix, fix), file, options)


def read_plain_lines(file: TextFile, options: SourceOptions) -> Iterator[Rows]:
    """Values between tabs. Quotes are text, unless every value has them."""
    lines = file.lines[:HEAD_LINES]
    quoted = all(re.fullmatch(f"{QUOTED}(?:\t{QUOTED})+", line) for line in lines if line)
    head = _csv_head(file, "\t") if quoted else dict(enumerate(_split(lines, options), 1))
    header = _take_optional_header(file, head, _line_names(options), options)
    names, first_rows = header or _line_names(options), _split(file.lines[:HEAD_LINES], options)
    last_cells = ["".join(row[len(names) :]) for row in first_rows if "".join(row).strip()]
    if options.columns:
        names = _widened(names, first_rows)
    elif options.labeled and options.label_from and _mostly_numbers(last_cells):
        log.warning("%s: ignoring its last column of numbers; --columns can name it", file.name)
        names = (*names, IGNORED)
    unquoted = ((_split(lines, options), numbers) for lines, numbers in file)
    rows = file.csv_rows("\t", len(names)) if quoted else unquoted
    fix = "put one tab between values, or name the columns with --columns"
    if options.labeled and not options.label_from:
        fix += "; --label-from file takes the label from the file's name"
    batches = split_columns(rows, names, options, file.prefix, fix)
    if options.labeled and not (options.label_from or options.columns or header):
        batches = _refuse_counts(batches, options.label, file.name)
    return _encode(batches, file, options)


def parse_line(line: str, options: SourceOptions) -> dict[str, object]:
    """The record of one bare line, as typed at a prompt. A blank line has no fields.

    >>> from stream_nb.settings import Schema
    >>> parse_line("sunny  3,5", SourceOptions(Schema.of(category="sky", number="wind"), "", False))
    {'sky': 'sunny', 'wind': '3.5'}
    """
    # Between spaces, one value too many is more likely a slip than a label.
    names = _line_names(options) if options.columns or "\t" in line else options.required
    fix = "type one value for each, with spaces or tabs between"
    batches = split_columns([(_split([line], options), [1])], names, options, "", fix)
    return {name: cells[0] for columns, _ in batches for name, cells in columns.items()}


def _encode(
    batches: Iterable[ColumnBatch], file: TextFile, options: SourceOptions
) -> Iterator[Rows]:
    label = options.path_label(file.path)
    for columns, numbers in batches:
        if label is not None:
            columns[options.label] = [label] * len(numbers)
        yield from chunked(Rows(encode_columns(columns), file.prefix, numbers, file.done))


def _csv_head(file: TextFile, delimiter: str) -> Head:
    reader = csv_reader(file.lines[:HEAD_LINES], delimiter, strict=False)
    return {reader.line_num: row for row in reader}  # noqa: B035 (it changes with each row)


def _take_header(file: TextFile, head: Head, end: int, options: SourceOptions) -> Sequence[str]:
    """Skip the header and the titles above it, unless they could as well be records."""
    header, where = head[end], f"{file.prefix}{file.line_number + end - 1}"
    known = len({*options.positions(header, where), *{options.label} & {*map(fold, header)}})
    if above := [row for stop, row in head.items() if stop < end and "".join(row).strip()]:
        if known == 1 and max(map(_filled, above)) >= _filled(header):
            raise InputError(
                f"{where}: {listed(header)} could be a header or a record; if it is the header, "
                "delete the rows above it, and if there is none, name the columns with --columns"
            )
        log.warning("%s: skipped the %d row(s) above this header", where, len(above))
    file.take(end)
    return header


def _take_optional_header(
    file: TextFile, head: Head, names: Sequence[str], options: SourceOptions
) -> Sequence[str] | None:
    """Skip the header of a file whose columns have `names` already. Returns the names to use."""
    known = {*map(fold, (*names, options.label, *options.optional))}
    known |= _COMMON_LABEL_NAMES | _COMMON_TEXT_NAMES
    # A lone word is a record, even the word "text", unless --columns gave that very name.
    end = next((end for end, row in head.items() if _filled(row) > 1), 1)
    if options.columns and not options.missing_from(head.get(1, [])):
        end = 1
    row = head.get(end, [])
    if _filled(row) < (1 if options.columns else 2):
        return None
    cells = list(map(fold, row))
    all_known = known.issuperset(filter(None, cells))
    if not options.missing_from(row) and (all_known or len(options.required) > 1):
        return _take_header(file, head, end, options)
    # A header in other words, such as `word,type`: its last cell or label does not recur below.
    last = max(at for at, cell in enumerate(cells) if cell)
    at = names.index(options.label) if options.label in names[:last] else last
    labels = [fold(other[at]) for stop, other in head.items() if stop > end and len(other) > at]
    labels = list(filter(None, labels))
    if _filled(row) < 2 or not labels or cells[at] in labels or _is_number(row[at]):
        return None
    some_known = (
        cells[at] in known
        or any(cell and cell == fold(name) for cell, name in zip(cells, names, strict=False))
        or (known.intersection(filter(None, cells)) and all(map(_is_number, labels)))
    )
    if not (some_known if options.columns else all_known):
        return None
    log.warning("%s: skipped the header %s", file.name, listed(row))
    file.take(end)
    return names


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _widened(names: Sequence[str], first_rows: Iterable[list[str]]) -> Sequence[str]:
    """--columns need not name the last columns, if all of the first rows have them."""
    width = min((len(row) for row in first_rows if _filled(row)), default=0)
    return (*names, *[IGNORED] * (width - len(names)))


def _line_names(options: SourceOptions) -> Sequence[str]:
    # An unlabeled line may still end in a label.
    return options.given_columns() or (*options.required, *[IGNORED] * (not options.labeled))


def _split(lines: list[str], options: SourceOptions) -> list[list[str]]:
    """Split at tabs. With category or number fields, a line that has none splits at spaces."""
    named, names = options.schema.named, options.columns or options.required
    if len(names) == 1 or not (named("category") or named("number")):
        return [line.split("\t") for line in lines]
    rows = [line.split("\t" if "\t" in line else None) for line in lines]
    if len(prose := named("text") + named("tokens")) == 1 and prose[0] in names:
        start = names.index(prose[0])  # the only text field takes the words left over
        for line, row in zip(lines, rows, strict=True):
            if "\t" not in line and (end := start + len(row) - len(names) + 1) > start + 1:
                row[start:end] = [" ".join(row[start:end])]
    return rows


def _mostly_numbers(cells: Collection[str]) -> bool:
    """Published counts have typos, such as `125472s`, so nine in ten is enough."""
    return bool(cells) and sum(map(bool, map(_is_number, cells))) >= 0.9 * len(cells)


def _refuse_counts(batches: Iterable[ColumnBatch], name: str, source: str) -> Iterator[ColumnBatch]:
    """A `word TAB frequency` list would make a class of every frequency."""
    labels, lines = set[str](), 0
    for columns, numbers in batches:
        if len(labels) <= 100:
            labels.update(columns[name])
            lines += len(numbers)
            if len(labels) > min(100, max(20, 0.8 * lines)) and _mostly_numbers(labels):
                raise InputError(
                    f"{source}: its first {lines:,} lines end in {len(labels):,} different "
                    "numbers, which look like counts and not labels; if so, use --columns "
                    "text,count --label-from file, and if they are labels, --columns text,label"
                )
        yield columns, numbers
