"""Column names: matching them as people write them, and telling a header from a record."""

import logging
import re
from collections.abc import Iterable, Sequence

from stream_nb.errors import InputError, UsageError
from stream_nb.sources.decimals import NUMBER
from stream_nb.sources.reading import SourceOptions

log = logging.getLogger(__name__)

# What headers commonly call a label and a text.
_LABEL_TITLES = {"label", "labels", "class", "type", "category", "target", "tag", "sentiment"}
_TEXT_TITLES = {"text", "word", "words", "sentence", "message", "review", "content"}


def fold(name: str) -> str:
    """A name without the differences that people do not mean.

    >>> fold(" Cap Shape ") == fold("cap-shape") == fold("cap_shape")
    True
    """
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def missing(header: Sequence[str], reading: SourceOptions) -> list[str]:
    found = set(map(fold, header))
    return [name for name in reading.required if fold(name) not in found]


def locate(header: Sequence[str], reading: SourceOptions, where: str) -> dict[str, int]:
    """The position of each column to read. An exact name wins over a folded one."""
    if absent := missing(header, reading):
        fix = _fix(absent, reading)
        raise InputError(f"{where}: no column {listed(absent)} among {listed(header)}; {fix}")
    exact, folded = dict[str, list[int]](), dict[str, list[int]]()
    for position, name in enumerate(header):
        exact.setdefault(name.strip(), []).append(position)
        if name.strip() not in reading.required:
            folded.setdefault(fold(name), []).append(position)
    positions = {}
    for name in (*reading.required, *reading.optional):
        matches = exact.get(name) or folded.get(fold(name), [])
        if matches:
            positions[name] = matches[0]
        if name in reading.required and len(matches) != 1:
            raise InputError(f"{where}: {len(matches)} columns are named {name!r}; rename one")
    return positions


def _fix(absent: Sequence[str], reading: SourceOptions) -> str:
    if any("," in name for name in absent):
        return "a field option takes one name, so repeat it, as in --category a --category b"
    if not reading.labeled and len(absent) < len(reading.required):
        return "each field needs a column, even an empty one; --columns can rename them"
    return (
        "choose columns with --label and field options such as --text, or name them with --columns"
    )


def given(reading: SourceOptions) -> tuple[str, ...]:
    """The names from --columns, which must cover what the model reads."""
    names = reading.columns or ()
    if absent := missing(names, reading):
        raise UsageError(f"--columns names {listed(names)} but not {listed(absent)}")
    return names


def find_unexpected(
    head: Sequence[Sequence[str]], names: Sequence[str], reading: SourceOptions, source: str
) -> tuple[int, Sequence[str]]:
    """Look for a header where none was promised, in rows whose columns have these names.

    Returns how many rows to skip, and the names to use.
    """
    for index, row in enumerate(head):
        cells = [fold(cell) for cell in row if cell.strip()]
        # A lone word is a record, even the word "text", unless --columns gave that very name.
        may_be = len(cells) > 1 or (reading.columns and index == 0)
        telling = len(reading.required) > 1 or set(cells) <= _titles(names, reading)
        if may_be and telling and not missing(row, reading):
            return index + 1, row
        if len(cells) > 1:
            if not _renamed(row, head[index + 1 :], names, reading):
                break
            log.warning("%s: skipped the header %s", source, listed(row))
            return index + 1, names
    return 0, names


def _titles(names: Sequence[str], reading: SourceOptions) -> set[str]:
    return {*map(fold, (*names, reading.label, *reading.optional)), *_LABEL_TITLES, *_TEXT_TITLES}


def _renamed(
    row: Sequence[str], below: Sequence[Sequence[str]], names: Sequence[str], reading: SourceOptions
) -> bool:
    """Whether this is a header in other words, such as `word,type` for `text,label`."""
    cells = [fold(cell) for cell in without_trailing_blanks(row)]
    at = names.index(reading.label) if reading.label in names[: len(cells)] else len(cells) - 1
    column = [fold(other[at]) for other in below if len(other) > at and other[at].strip()]
    if not column or cells[at] in column or NUMBER.fullmatch(row[at]):
        return False
    titles = _titles(names, reading)
    if not reading.columns:
        return set(filter(None, cells)) <= titles
    return (
        cells[at] in titles
        or any(cell == fold(name) for cell, name in zip(cells, names, strict=False) if name)
        or (bool(titles.intersection(cells)) and all(map(NUMBER.fullmatch, column)))
    )


def without_trailing_blanks(cells: Sequence[str]) -> Sequence[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def listed(names: Iterable[str]) -> str:
    """Names for a message: quoted, so that control characters stay inert, and cut short."""
    quoted = [repr(name.strip()[:40]) for name in names if name.strip()]
    return ", ".join(quoted[:40]) + (f" and {len(quoted) - 40} more" if len(quoted) > 40 else "")
