"""Files, folders, databases and stdin, each read as a stream of JSON Lines.

A source finds the values and names them. Checking them is the record decoder's job.
"""

from collections.abc import Iterator
from pathlib import Path

from stream_nb.errors import InputError, UsageError
from stream_nb.sources import images, sql, tables
from stream_nb.sources.options import STDIN, SourceOptions, file_format
from stream_nb.sources.rows import Rows, read_json_lines, starts_with_object
from stream_nb.sources.tables import parse_line
from stream_nb.sources.text import TextFile

__all__ = ["Rows", "SourceOptions", "holds_images", "options_for", "parse_line", "read", "shown"]

# Files that would otherwise be taken for plain lines in a wrong encoding.
_ADVICE = {
    "spreadsheet": "save it as CSV",
    "compressed": "unpack it first",
    "sqlite": "give it as sqlite:///PATH, with --query",
}


def read(source: str, options: SourceOptions) -> Iterator[Rows]:
    """Stream the records of a path, a SQLAlchemy URL, or `-` for stdin."""
    if options.labeled and options.label_from and (source == STDIN or sql.is_url(source)):
        raise UsageError(f"{shown(source)} has no path for --label-from: leave the option out")
    try:
        yield from (sql.read if sql.is_url(source) else _read_file)(source, options)
    except OSError as error:
        path = error.filename or shown(source)
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error


def holds_images(source: str) -> bool:
    """Whether the source is an HDF5 file, a folder or an image file."""
    if source == STDIN or sql.is_url(source):
        return False
    return Path(source).is_dir() or file_format(source) in ("hdf5", "image", "other image")


def options_for(source: str) -> set[str]:
    """Which of the options `query`, `columns` and `encoding` apply to this source."""
    if sql.is_url(source):
        return {"query", "columns", "encoding"}
    if holds_images(source):
        return set()
    return {"encoding"} if file_format(source) == "json" else {"columns", "encoding"}


def shown(source: str) -> str:
    """The source's name for messages and progress bars. It never holds a password."""
    if sql.is_url(source):
        return sql.shown(source)
    return "stdin" if source == STDIN else source


def _read_file(source: str, options: SourceOptions) -> Iterator[Rows]:
    if source != STDIN:
        Path(source).stat()  # so that a mistyped path is reported as that, whatever its format
    format = file_format(source)
    if holds_images(source):
        return (images.read_hdf5 if format == "hdf5" else images.read_files)(source, options)
    if format in _ADVICE:
        raise InputError(f"cannot read {source}: {_ADVICE[format]}")
    file = TextFile(source, shown(source), options.encoding)
    if not file.lines:
        return iter(())
    if format in ("csv", "tsv"):
        return tables.read_table(file, options, "," if format == "csv" else "\t")
    if format == "json" or (not options.columns and starts_with_object(file)):
        return read_json_lines(file, options)
    return tables.read_plain_lines(file, options)
