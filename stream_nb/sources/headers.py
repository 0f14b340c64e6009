"""Which of a file's first rows is its header."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from stream_nb.errors import InputError
from stream_nb.sources.columns import IGNORED
from stream_nb.sources.options import SourceOptions, fold, listed
from stream_nb.sources.text import Head

log = logging.getLogger(__name__)

is_number = re.compile(r"\s*[-+]?[\d.,]+\s*").fullmatch
_COMMON_LABEL_NAMES = {"label", "labels", "class", "type", "category", "target", "tag", "sentiment"}
_COMMON_TEXT_NAMES = {"text", "word", "words", "sentence", "message", "review", "content"}


class Header(NamedTuple):
    names: Sequence[str]
    end: int = 0  # the last line that is not a record


def table_header(head: Head, options: SourceOptions, prefix: str) -> Header:
    """A table's columns, from --columns or else from the first row that has every wanted name."""
    if not (given := options.given_columns()):
        return _header_at(head, best_row(head, options)[-1], options, prefix)
    header = optional_header(head, given, options, prefix) or Header(given)
    # With one name, a second cell may be the rest of the text.
    return widened(header, head) if len(header.names) > 1 else header


def best_row(head: Head, options: SourceOptions) -> tuple[int, bool, int]:
    """The likeliest header's rank, lowest first: names it lacks, whether a title, and its line."""
    ranks = []
    for end, row in head.items():
        missing = len(options.missing_from(row))
        ranks.append((missing, missing > 0 and _filled(row) < 2, end))
    return min(ranks)


def _header_at(head: Head, end: int, options: SourceOptions, prefix: str) -> Header:
    """The rows above a header are skipped as titles, unless they could as well be records."""
    header, where = head[end], f"{prefix}{end}"
    known = set(options.positions(header, where))
    known.update(options.label for cell in header if fold(cell) == fold(options.label))
    if above := [row for stop, row in head.items() if stop < end and "".join(row).strip()]:
        if len(known) == 1 and max(map(_filled, above)) >= _filled(header):
            raise InputError(
                f"{where}: {listed(header)} could be a header or a record; if it is the header, "
                "delete the rows above it, and if there is none, name the columns with --columns"
            )
        log.warning("%s: skipped the %d row(s) above this header", where, len(above))
    return Header(header, end)


def optional_header(
    head: Head, names: Sequence[str], options: SourceOptions, prefix: str
) -> Header | None:
    """The header, if there is one, of a file whose columns have `names` already."""
    known = {*map(fold, (*names, options.label, *options.optional))}
    known |= _COMMON_LABEL_NAMES | _COMMON_TEXT_NAMES
    # A lone word is a record, even the word "text", unless --columns gave that very name.
    first = min(head, default=0)
    end = next((end for end, row in head.items() if _filled(row) > 1), first)
    if options.columns and not options.missing_from(head.get(first, [])):
        end = first
    row = head.get(end, [])
    if _filled(row) < (1 if options.columns else 2):
        return None
    cells = list(map(fold, row))
    all_known = known.issuperset(filter(None, cells))
    if not options.missing_from(row) and (all_known or len(options.required) > 1):
        return _header_at(head, end, options, prefix)
    # A header in other words, such as `word,type`: its last cell or label does not recur below.
    last = max(at for at, cell in enumerate(cells) if cell)
    at = names.index(options.label) if options.label in names[:last] else last
    labels = [fold(other[at]) for stop, other in head.items() if stop > end and len(other) > at]
    labels = list(filter(None, labels))
    if _filled(row) < 2 or not labels or cells[at] in labels or is_number(row[at]):
        return None
    some_known = (
        cells[at] in known
        or any(cell and cell == fold(name) for cell, name in zip(cells, names, strict=False))
        or (known.intersection(filter(None, cells)) and all(map(is_number, labels)))
    )
    if not (some_known if options.columns else all_known):
        return None
    log.warning("%s%d: skipped the header %s", prefix, end, listed(row))
    return Header(names, end)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def widened(header: Header, head: Head) -> Header:
    """--columns need not name the last columns, if all of the first records have them."""
    records = [row for end, row in head.items() if end > header.end and _filled(row)]
    extra = min(map(len, records), default=0) - len(header.names)
    return Header((*header.names, *[IGNORED] * extra), header.end)
