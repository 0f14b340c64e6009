"""Tables: CSV, TSV, and the sheets of Excel and OpenDocument workbooks."""

import datetime
import logging
import re
import zipfile
from collections.abc import Iterator
from itertools import batched, count, islice
from pathlib import Path
from typing import Any

from stream_nb.errors import InputError, require
from stream_nb.sources.columns import encode_batch, split_columns
from stream_nb.sources.headers import best_row, table_header
from stream_nb.sources.options import SourceOptions, listed
from stream_nb.sources.rows import Rows
from stream_nb.sources.streams import TextStream, check_expansion, decompression_errors
from stream_nb.sources.text import HEAD_LINES, Head, LineReader

log = logging.getLogger(__name__)

_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\w])"?[,;\s]*', re.IGNORECASE)  # Excel's first line
_SHEET_BATCH_ROWS = 2000
# A sheet is loaded whole. Excel's 1,048,576 rows take about this much XML with 40 columns.
MAX_WORKBOOK_BYTES = 2 << 30


def read_csv(stream: TextStream, options: SourceOptions, usual_delimiter: str) -> Iterator[Rows]:
    file, delimiters = LineReader(stream), usual_delimiter + ",\t;|"
    if file.lines and (declared := _DECLARED_DELIMITER.fullmatch(file.lines[0])):
        delimiters = declared[1]
        file.take(1)
    if not file.lines:
        return
    heads = {delimiter: file.csv_head(delimiter) for delimiter in delimiters}
    delimiter = min(heads, key=lambda delimiter: _misfit(heads[delimiter], options))
    names, end = table_header(heads[delimiter], options, file.prefix)
    file.skip_through(end)
    fix = f"give each column a value, and put quotes round any that holds {delimiter!r}"
    rows, label = file.csv_rows(delimiter, len(names)), options.path_label(stream.path)
    for batch in split_columns(rows, names, options, file.prefix, fix):
        yield from encode_batch(batch, options, label, file.prefix, stream.done)


def read_workbook(source: str, options: SourceOptions) -> Iterator[Rows]:
    """A sheet's cells are turned into the text that CSV would hold, and read by the same rules."""
    if (sheet := _choose_sheet(source, _load_sheets(source), options)) is None:
        return
    prefix = f"{source}, sheet {sheet.name!r}, row "
    names, end = table_header(_sheet_head(sheet), options, prefix)
    batches = batched(islice(_sheet_rows(sheet), end, None), _SHEET_BATCH_ROWS, strict=False)
    rows = (
        (list(batch), range(first, first + len(batch)))
        for first, batch in zip(count(end + 1, _SHEET_BATCH_ROWS), batches, strict=False)
    )
    label, fix = options.path_label(source), "name each column with --columns"
    for columns, numbers in split_columns(rows, names, options, prefix, fix):
        done = numbers[-1] / (sheet.end[0] + 1)
        yield from encode_batch((columns, numbers), options, label, prefix, done)


def _misfit(head: Head, options: SourceOptions) -> tuple[int, ...]:
    """How badly a delimiter fits, given the rows that it makes."""
    if options.columns:
        return (-sum(len(row) >= len(options.columns) for row in head.values()),)
    rank = best_row(head, options)
    return (*rank, -len(head[rank[-1]]))


def _load_sheets(source: str) -> list[Any]:
    """The visible sheets that are not empty."""
    calamine = require("python_calamine", "excel")
    if zipfile.is_zipfile(source):
        _check_size(source)
    try:
        with calamine.CalamineWorkbook.from_path(source) as workbook:
            sheets = [
                workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in workbook.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
                and sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
    except calamine.CalamineError as error:
        raise InputError(f"cannot read {source} as a workbook: {error}") from None
    return [sheet for sheet in sheets if sheet.height]


def _check_size(source: str) -> None:
    with decompression_errors(source), zipfile.ZipFile(source) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_expansion(source, Path(source).stat().st_size, size)
        if size > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{source} expands past the limit of {MAX_WORKBOOK_BYTES >> 30} GiB; save it as CSV"
            )
        if damaged := archive.testzip():  # or larger than it claims
            raise InputError(f"cannot read {source}: its part {damaged!r} is damaged")


def _choose_sheet(source: str, sheets: list[Any], options: SourceOptions) -> Any:
    """The one sheet with the wanted columns, or else the nearest, whose error names its own."""
    if len(sheets) < 2:
        return next(iter(sheets), None)
    missing = [0 if options.columns else best_row(_sheet_head(one), options)[0] for one in sheets]
    if missing.count(0) > 1:
        names = [sheet.name for sheet, lacks in zip(sheets, missing, strict=True) if not lacks]
        raise InputError(
            f"{source}: each of the sheets {listed(names)} could hold the records; "
            "hide all but one, or save them as separate files"
        )
    chosen = sheets.pop(missing.index(min(missing)))
    if 0 in missing:
        others = listed(sheet.name for sheet in sheets)
        log.warning("%s: skipped the sheets that lack the wanted columns: %s", source, others)
    return chosen


def _sheet_head(sheet: Any) -> Head:
    top = sheet.start[0]
    return dict(islice(enumerate(_sheet_rows(sheet), 1), top, top + HEAD_LINES))


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    return (list(map(_cell_text, row)) for row in sheet.iter_rows(preserve_errors=True))


def _cell_text(cell: Any) -> str:
    match cell:
        case str():
            return cell.replace("\r\n", "\n").replace("\0", "\ufffd")
        case bool():
            return "true" if cell else "false"
        case int() | float():  # Excel has no integers, so 7 comes as 7.0
            return str(cell).removesuffix(".0")
        case datetime.date() | datetime.time():
            return cell.isoformat()
        case datetime.timedelta():
            return str(cell)
    return str(cell.value)  # an error, such as #DIV/0!
