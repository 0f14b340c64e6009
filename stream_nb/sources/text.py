"""A text file or stdin as blocks of whole lines."""

import codecs
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple, cast

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.reading import STDIN
from stream_nb.sources.rows import too_large

BLOCK_BYTES = 128 << 10
HEAD_LINES = 200  # how far down a header may stand


class Block(NamedTuple):
    first: int  # the number of the first line
    lines: list[str]

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self.lines))

    def after(self, count: int) -> Block:
        return Block(self.first + count, self.lines[count:])


class TextFile:
    """Only LF, CRLF and CR end a line. A block is what has arrived: it never waits for more."""

    def __init__(self, path: str, name: str, encoding: str) -> None:
        self.path = path
        self.name = name
        self.prefix = f"{name}, line "
        self.done: float | None = None
        self._encoding = encoding
        self._line = 1
        self._blocks = self._read_blocks()
        self._unread: list[Block] = []
        self.head: list[str] = []  # the next lines, from the first that is not blank
        for block in self._blocks:
            start = next((at for at, line in enumerate(block.lines) if line.strip()), None)
            if start is not None:
                self.unread(block.after(start))
                self.head = block.lines[start : start + HEAD_LINES]
                break

    def __iter__(self) -> TextFile:
        return self

    def __next__(self) -> Block:
        return self._unread.pop() if self._unread else next(self._blocks)

    def unread(self, block: Block) -> None:
        if block.lines:
            self._unread.append(block)

    def skip(self, count: int) -> None:
        """Drop the first lines of the head."""
        self.unread(next(self).after(count))
        self.head = self.head[count:]

    def _read_blocks(self) -> Iterator[Block]:
        pieces, size = list[str](), 0  # of the line that has not ended yet
        for text in self._read_text():
            lines = text.split("\n")
            pieces.append(lines[0])
            size += len(lines[0].encode())
            if size > limits.RECORD_BYTES:
                raise too_large(f"{self.prefix}{self._line}")
            if len(lines) > 1:
                lines[0] = "".join(pieces)
                pieces = [lines.pop()]
                size = len(pieces[0].encode())
                yield self._block(lines, marked="\ufeff" in text or "\ufeff" in lines[0])
        if size:
            yield self._block(["".join(pieces)], marked=True)

    def _block(self, lines: list[str], marked: bool) -> Block:
        if marked:  # files joined end to end have a byte order mark at each seam
            lines = [line.lstrip("\ufeff") for line in lines]
        self._line += len(lines)
        return Block(self._line - len(lines), lines)

    def _read_text(self) -> Iterator[str]:
        characters = codecs.getincrementaldecoder(self._encoding)()
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        for data in self._read_bytes():
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(error.encoding, "replace")
                raise self._not_text(before) from None
            except UnicodeError:  # UTF-16 with no byte order mark
                raise self._not_text("") from None
            if "\0" in text:
                raise self._not_text(text.partition("\0")[0], " (it holds a NUL)")
            yield text

    def _read_bytes(self) -> Iterator[bytes]:
        """What has arrived, piece by piece, and an empty piece at the end."""
        piped = self.path == STDIN
        with nullcontext(sys.stdin.buffer) if piped else Path(self.path).open("rb") as opened:
            stream = cast(io.BufferedReader, opened)
            status = None if piped else os.fstat(stream.fileno())
            size = status.st_size if status and stat.S_ISREG(status.st_mode) else 0
            while data := stream.read1(BLOCK_BYTES):
                self.done = min(stream.tell() / size, 1.0) if size else None
                yield data
        yield b""

    def _not_text(self, before: str, detail: str = "") -> InputError:
        line = self._line + before.count("\n") + before.count("\r") - before.count("\r\n")
        return InputError(
            f"{self.prefix}{line}: this is not {self._encoding.removesuffix('-sig')} text{detail}; "
            "name its encoding with --encoding, such as gbk, latin-1 or utf-16"
        )
