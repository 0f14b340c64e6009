"""A file or stdin as a stream of text: decompressed, decoded, and with LF for each line end."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from typing import Any

from stream_nb import limits
from stream_nb.errors import InputError

STDIN = "-"
DEFAULT_ENCODING = "utf-8-sig"
READ_BYTES = 128 << 10
# A file may expand to the larger of these. Text expands about 4 times, and repetitive logs 50.
MAX_EXPANSION_RATIO = 500
MAX_EXPANSION_BYTES = 64 << 20

_DECOMPRESSION_ERRORS = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError)


class TextStream:
    """Text in pieces, as it arrives, with no wait for more."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path = path
        self.name = "stdin" if path == STDIN else path
        self.encoding = encoding
        self.done: float | None = None  # the fraction of the file read, where known
        self._pieces = self._decode()
        self.start = ""  # the first pieces, until there is more than white space
        for piece in self._pieces:
            self.start += piece
            if piece.strip() or len(self.start) > limits.RECORD_BYTES:
                break

    def __iter__(self) -> Iterator[str]:
        yield self.start
        yield from self._pieces

    def _decode(self) -> Iterator[str]:
        decoder, line = None, 1
        for data in self._read_bytes():
            if decoder is None:
                if self.encoding == DEFAULT_ENCODING and _has_utf16_mark(data):
                    self.encoding = "utf-16"
                characters = codecs.getincrementaldecoder(self.encoding)()
                decoder = io.IncrementalNewlineDecoder(characters, translate=True)
            try:
                text, nul, _ = decoder.decode(data, final=not data).partition("\0")
                problem = nul and "it holds a NUL"
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(error.encoding, "replace")
                text, problem = re.sub("\r\n?", "\n", before), error.reason
            line += text.count("\n")
            if problem:
                raise InputError(
                    f"{self.name}, line {line}: this is not {self.encoding.removesuffix('-sig')} "
                    f"text ({problem}); name its encoding with --encoding, such as gbk or latin-1"
                )
            yield text

    def _read_bytes(self) -> Iterator[bytes]:
        """What has arrived, piece by piece, and an empty piece at the end."""
        piped, path = self.path == STDIN, Path(self.path)
        size = path.stat().st_size if not piped and path.is_file() else 0
        with nullcontext(sys.stdin.buffer) if piped else path.open("rb") as file:
            for data in _decompress(file, path) if is_compressed(path) else _pieces(file):
                self.done = min(file.tell() / size, 1.0) if size else None
                yield data
        yield b""


def is_compressed(path: str | Path) -> bool:
    return Path(path).suffix.lower() in _DECOMPRESSORS


def unpacked_path(path: str | Path) -> Path:
    """The path that a file would have if it were decompressed where it is.

    >>> str(unpacked_path("words/food.txt.gz"))
    'words/food.txt'
    """
    path = Path(path)
    if path.suffix.lower() == ".zip":
        with decompression_errors(path), zipfile.ZipFile(path) as archive:
            return path.parent / PurePosixPath(_only_member(archive)).name
    return path.with_suffix("") if is_compressed(path) else path


def check_expansion(name: str | Path, stored_bytes: int, expanded_bytes: int) -> None:
    if expanded_bytes > max(MAX_EXPANSION_BYTES, MAX_EXPANSION_RATIO * stored_bytes):
        raise InputError(
            f"{name} expands past the limit of {MAX_EXPANSION_RATIO} times its size; "
            "if that is meant, save it uncompressed"
        )


@contextmanager
def decompression_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except _DECOMPRESSION_ERRORS as error:
        raise InputError(f"cannot read {path}: it is damaged or cut short ({error})") from None
    except RuntimeError as error:  # a zip file's password, or a method that Python lacks
        raise InputError(f"cannot read {path}: {error}; unpack it first") from None


def too_large(where: str) -> InputError:
    return InputError(f"{where}: the record is past the limit of {limits.RECORD_BYTES >> 20} MiB")


def _has_utf16_mark(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _pieces(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read1(READ_BYTES), b"")


def _decompress(file: Any, path: Path) -> Iterator[bytes]:
    def checked_pieces() -> Iterator[bytes]:
        file.seek(0)
        with decompression_errors(path), _DECOMPRESSORS[path.suffix.lower()](file) as stream:
            size = 0
            # Whole pieces, since a decompressor hands over too little at once to find a header in.
            while data := stream.read(READ_BYTES):
                size += len(data)
                check_expansion(path, file.tell(), size)
                yield data

    # Decompressing is far quicker than learning, so try the start first, to refuse quickly.
    for _ in checked_pieces():
        if file.tell() > 2 * MAX_EXPANSION_BYTES // MAX_EXPANSION_RATIO:
            break
    return checked_pieces()


def _only_member(archive: zipfile.ZipFile) -> str:
    # macOS adds a hidden file for each real one.
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", name)]
    if len(names) != 1:
        raise InputError(f"{archive.filename} holds {len(names)} files, not one: unpack it first")
    return names[0]


def _open_zip(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    return archive.open(_only_member(archive))


_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _open_zip,
}
