"""Plain lines, which have values between tabs, and fastText's lines."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from stream_nb.errors import InputError
from stream_nb.sources.columns import IGNORED, ColumnBatch, encode_batch, split_columns
from stream_nb.sources.headers import Header, is_number, optional_header, widened
from stream_nb.sources.options import SourceOptions, listed
from stream_nb.sources.rows import Rows
from stream_nb.sources.streams import TextStream
from stream_nb.sources.text import HEAD_LINES, QUOTED, LineReader

log = logging.getLogger(__name__)

_ALL_QUOTED = re.compile(f"{QUOTED}(?:\t{QUOTED})+")
# Quotes only round whole values, of which the last may still be open.
_QUOTED_AS_BY_EXCEL = re.compile(
    f'(?:(?:{QUOTED}|[^"\t\n]*+)[\t\n])*+(?:{QUOTED.removesuffix('"')})?'
)
_FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")
_ARFF = re.compile(r"(?:\s*+%.*\n)*+\s*@relation\s.*\n(?:\s*+%.*\n)*+\s*@attribute\s", re.I)
_LIBSVM = re.compile(r"[-+\d.,]+(?:\s+qid:\d+)?(?:\s+\d+:[-+\d.eE]+)+\s*(?:#.*)?")


def read(stream: TextStream, options: SourceOptions) -> Iterator[Rows]:
    file = LineReader(stream)
    if not file.lines:
        return
    _refuse_other_formats(file, options)
    first = file.lines[0]
    # In `text TAB __label__spam`, the prefix is part of the label.
    fasttext = _FASTTEXT_LABEL.match(first) or ("\t" not in first and _FASTTEXT_LABEL.search(first))
    batches = _fasttext if fasttext and not options.columns else _plain_lines
    label = options.path_label(stream.path)
    for batch in batches(file, options):
        yield from encode_batch(batch, options, label, file.prefix, stream.done)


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


def _plain_lines(file: LineReader, options: SourceOptions) -> Iterator[ColumnBatch]:
    if quoted := _has_csv_quoting(file, options):
        head = file.csv_head("\t")
    else:
        head = dict(enumerate(_split(file.lines[:HEAD_LINES], options), file.line_number))
    expected = _line_names(options)
    names, end = optional_header(head, expected, options, file.prefix) or Header(expected)
    file.skip_through(end)
    records = [row for line, row in head.items() if line > end and "".join(row).strip()]
    last_cells = ["".join(row[len(names) :]) for row in records]
    if options.columns:
        names = widened(Header(names, end), head).names
    elif options.labeled and options.label_from and _mostly_numbers(last_cells):
        log.warning(
            "%s: ignoring its last column of numbers; --columns can name it", file.stream.name
        )
        names = (*names, IGNORED)
    unquoted = ((_split(lines, options), numbers) for lines, numbers in file)
    rows = file.csv_rows("\t", len(names)) if quoted else unquoted
    fix = "put one tab between values, or name the columns with --columns"
    if options.labeled and not options.label_from:
        fix += "; --label-from file takes the label from the file's name"
    batches = split_columns(rows, names, options, file.prefix, fix)
    if options.labeled and not (options.label_from or options.columns or end):
        return _refuse_counts(batches, options.label, file.stream.name)
    return batches


def _fasttext(file: LineReader, options: SourceOptions) -> Iterator[ColumnBatch]:
    field = options.only_field(("text", "tokens"), file.stream.name, "fastText's lines")
    needs_label = options.label in options.required[1:]
    for lines, numbers in file:
        texts, labels, places = [], [], []
        for line, number in zip(lines, numbers, strict=True):
            if not line.strip():
                continue
            parts = _FASTTEXT_LABEL.split(line)  # text and labels, in turn
            if needs_label and len(names := set(parts[1::2])) != 1:
                has = f"has {listed(sorted(names))}" if names else "has none"
                raise InputError(f"{file.prefix}{number}: a line needs one __label__, and {has}")
            texts.append("".join(parts[::2]).strip())
            labels += parts[1:2]
            places.append(number)
        yield {field: texts, options.label: labels} if needs_label else {field: texts}, places


def _refuse_other_formats(file: LineReader, options: SourceOptions) -> None:
    """These would be misread as text, or refused for a lack of tabs."""
    lines = [line for line in file.lines[:HEAD_LINES] if line.strip()]
    if _ARFF.match("\n".join(file.lines)):
        raise InputError(f"{file.stream.name} is ARFF, which is not read: save it as CSV")
    # One line, such as `5 10:30`, may well be a text to classify.
    if (options.labeled or len(lines) > 1) and all(
        "\t" not in line and _LIBSVM.fullmatch(line) for line in lines
    ):
        raise InputError(f"{file.stream.name} is libsvm, which is not read: save it as CSV")


def _has_csv_quoting(file: LineReader, options: SourceOptions) -> bool:
    """Quotes are text, unless every value has them or the file is Excel's "Unicode Text"."""
    if all(_ALL_QUOTED.fullmatch(line) for line in file.lines[:HEAD_LINES] if line):
        return True
    if not file.stream.encoding.lower().replace("-", "").startswith("utf16"):
        return False
    text = "\n".join([*file.lines, ""])
    split_at_tabs = "\t" in text or not _may_split_at_spaces(options)
    return split_at_tabs and bool(_QUOTED_AS_BY_EXCEL.fullmatch(text))


def _may_split_at_spaces(options: SourceOptions) -> bool:
    short_values = options.schema.named("category") or options.schema.named("number")
    return bool(short_values) and len(options.columns or options.required) > 1


def _line_names(options: SourceOptions) -> Sequence[str]:
    # An unlabeled line may still end in a label.
    return options.given_columns() or (*options.required, *[IGNORED] * (not options.labeled))


def _split(lines: list[str], options: SourceOptions) -> list[list[str]]:
    """Split at tabs. With category or number fields, a line that has none splits at spaces."""
    named, names = options.schema.named, options.columns or options.required
    if not _may_split_at_spaces(options):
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
    return bool(cells) and sum(map(bool, map(is_number, cells))) >= 0.9 * len(cells)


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
