"""Files, folders, databases and stdin, each read as a stream of JSON Lines.

A source finds the cells and names them. Checking their values is the record decoder's job.
"""

from collections.abc import Iterator
from pathlib import Path

from stream_nb.errors import InputError, UsageError
from stream_nb.sources import extensions, hdf5, images, jsonlines, lines, sql, tables, text
from stream_nb.sources.lines import parse_line
from stream_nb.sources.reading import STDIN, SourceOptions
from stream_nb.sources.rows import Rows

__all__ = ["SourceOptions", "Rows", "holds_images", "options_for", "parse_line", "read", "shown"]


def read(source: str, reading: SourceOptions) -> Iterator[Rows]:
    """Stream the records of a path, a SQLAlchemy URL, or `-` for stdin."""
    if reading.labeled and reading.label_from and (source == STDIN or sql.is_url(source)):
        raise UsageError(f"{shown(source)} has no path for --label-from: leave the option out")
    try:
        yield from _open(source, reading)
    except OSError as error:
        path = error.filename or shown(source)
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error


def holds_images(source: str) -> bool:
    """Whether the source is an HDF5 file, a folder or an image file."""
    if source == STDIN or sql.is_url(source):
        return False
    return Path(source).is_dir() or extensions.of(source) in extensions.HDF5 | extensions.IMAGES


def options_for(source: str) -> set[str]:
    """Which of a reading's `query`, `columns` and `encoding` apply to this source."""
    if sql.is_url(source):
        return {"query", "columns", "encoding"}
    if holds_images(source):
        return set()
    return {"encoding"} if extensions.of(source) in extensions.JSON else {"columns", "encoding"}


def shown(source: str) -> str:
    """The source's name for messages and progress bars. It never holds a password."""
    if sql.is_url(source):
        return sql.shown(source)
    return "stdin" if source == STDIN else source


def _open(source: str, reading: SourceOptions) -> Iterator[Rows]:
    if sql.is_url(source):
        return sql.read(source, reading)
    if source != STDIN:
        Path(source).stat()  # so that a mistyped path is reported as that, whatever its kind
    extension = extensions.of(source)
    if extension in extensions.HDF5:
        return hdf5.read(source, reading)
    if holds_images(source):
        return images.read(source, reading)
    if extension in extensions.ADVICE:
        raise InputError(f"cannot read {source}: {extensions.ADVICE[extension]}")

    file = text.TextFile(source, shown(source), reading.encoding)
    if not file.head:
        return iter(())
    if extension in extensions.TABLES:
        return tables.read(file, reading, extensions.TABLES[extension])
    if extension in extensions.JSON or (not reading.columns and jsonlines.opens(file)):
        return jsonlines.read(file, reading)
    return lines.read(file, reading)
