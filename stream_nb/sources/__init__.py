"""Files, folders, databases and stdin, each read as a stream of JSON Lines.

A source finds the values and names them. Checking them is the record decoder's job.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_nb.errors import InputError, UsageError
from stream_nb.sources import folders, images, json_files, lines, sql, tables, typed
from stream_nb.sources.lines import parse_line
from stream_nb.sources.options import SourceOptions, file_format
from stream_nb.sources.rows import Rows
from stream_nb.sources.streams import STDIN, TextStream, is_compressed, unpacked_path

__all__ = ["Rows", "SourceOptions", "holds_images", "options_for", "parse_line", "read", "shown"]

_TEXT_FORMATS = (None, "lines", "json", "csv", "tsv")  # only these are read through compression


def read(source: str, options: SourceOptions) -> Iterator[Rows]:
    """Stream the records of a path, a SQLAlchemy URL, or `-` for stdin."""
    if options.labeled and options.label_from and (source == STDIN or sql.is_url(source)):
        raise UsageError(f"{shown(source)} has no path for --label-from: leave the option out")
    with _os_errors(source):
        yield from (sql.read if sql.is_url(source) else _read_path)(source, options)


def holds_images(source: str) -> bool:
    """Whether the source is an HDF5 file, an image file or a folder of images."""
    if source == STDIN or sql.is_url(source):
        return False
    if Path(source).is_dir():
        with _os_errors(source):
            return folders.holds_images(Path(source))
    return file_format(source) in ("hdf5", "image", "other image")


def options_for(source: str) -> set[str]:
    """Which of the options `query`, `columns` and `encoding` apply to this source."""
    if sql.is_url(source):
        return {"query", "columns", "encoding"}
    if holds_images(source):
        return set()
    if Path(source).is_dir() or file_format(source) == "json":
        return {"encoding"}
    return {"columns"} if file_format(source) == "spreadsheet" else {"columns", "encoding"}


def shown(source: str) -> str:
    """The source's name for messages and progress bars. It never holds a password."""
    if sql.is_url(source):
        return sql.shown(source)
    return "stdin" if source == STDIN else source


def _read_path(source: str, options: SourceOptions) -> Iterator[Rows]:
    if source != STDIN:
        Path(source).stat()  # so that a mistyped path is reported as that, whatever its format
        if Path(source).is_dir():
            read = folders.read_images if options.schema.named("image") else folders.read_documents
            return read(source, options)
    format = file_format(unpacked_path(source))
    if format in _TEXT_FORMATS:
        return _read_text(TextStream(source, options.encoding), format, options)
    if format == "archive" or is_compressed(source):
        raise InputError(f"cannot read {source}: unpack it first")
    match format:
        case "spreadsheet":
            return tables.read_workbook(source, options)
        case "parquet":
            return typed.read_parquet(source, options)
        case "hdf5":
            return images.read_hdf5(source, options)
        case "sqlite":
            raise InputError(f"cannot read {source}: give it as sqlite:///PATH, with --query")
    return folders.read_images(source, options)


def _read_text(stream: TextStream, format: str | None, options: SourceOptions) -> Iterator[Rows]:
    if format in ("csv", "tsv"):
        return tables.read_csv(stream, options, "," if format == "csv" else "\t")
    if format == "json" or (not options.columns and json_files.looks_like_json(stream)):
        return json_files.read(stream, options)
    return lines.read(stream, options)


@contextmanager
def _os_errors(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = error.filename or shown(source)
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
