"""Records in any topic format, to cells."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.features import problems
from stream_nb.features.cells import Columns
from stream_nb.jit import Int32s
from stream_nb.records import scanner
from stream_nb.records.values import ByteStrings

_unpack = msgspec.msgpack.Decoder(dict[Any, Any]).decode


class Parser:
    def __init__(self, columns: Sequence[str], format: str, bare: Sequence[str], labeled: bool):
        """`bare` names the cells of a line in the text format, with any label last."""
        self.columns = tuple(columns)
        self._format, self._labeled = format, labeled
        names = ByteStrings.of([name.encode() for name in columns])
        self._names, self._bounds = names.data, np.concatenate([[0], names.ends])
        self._bare = np.array([columns.index(name) for name in bare], np.int64)

    def __call__(self, values: ByteStrings) -> Columns:
        found = np.zeros(values.records, np.int32)
        size = scanner.screen(values.starts, values.ends, found)
        if self._format == "msgpack":
            values = _msgpack_to_json(values, found)
            size = len(values.data)
        spans = np.zeros((len(self.columns), len(found), 3), np.int32)
        cells = Columns(np.empty(size, np.uint8), spans, found)
        if self._format == "text":
            scanner.scan_lines(*values, self._bare, self._labeled, *cells)
        else:
            scanner.scan_json(*values, self._names, self._bounds, *cells)
        return cells


def to_msgpack(values: ByteStrings, found: Int32s) -> ByteStrings:
    """JSON records as msgpack, marking in `found` those that it cannot hold, such as 2**64."""
    converted = values.tolist()
    for row in np.flatnonzero(found == 0).tolist():
        try:
            converted[row] = msgspec.msgpack.encode(msgspec.json.decode(converted[row]))
        except msgspec.MsgspecError, OverflowError:
            found[row] = problems.NOT_MSGPACK
    return ByteStrings.of(converted)


def _msgpack_to_json(values: ByteStrings, found: Int32s) -> ByteStrings:
    """One scanner then serves both formats. Binary values become base64, as images are in JSON."""
    converted = values.tolist()
    for row in np.flatnonzero(found == 0).tolist():
        try:
            converted[row] = msgspec.json.encode(_unpack(converted[row]))
        except RecursionError:
            found[row] = problems.TOO_DEEP
        except msgspec.MsgspecError, TypeError, ValueError, OverflowError:
            found[row] = problems.NOT_MSGPACK
    return ByteStrings.of(converted)
