"""msgpack records. msgspec turns them into JSON, so that one parser finds the fields of both."""

from collections.abc import Callable
from typing import Any, override

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats import reasons
from stream_nb.formats.columns import Columns, check_sizes
from stream_nb.formats.json import JsonFormat
from stream_nb.jit import Int32s

_unpack = msgspec.msgpack.Decoder(dict[Any, Any]).decode


class MsgpackFormat(JsonFormat):
    @override
    def parse(self, values: ByteStrings) -> Columns:
        """Binary values become base64, which is how JSON holds an image."""
        errors, _ = check_sizes(values)
        records = _convert(values, errors, _unpack, msgspec.json.encode)
        return self.scan(records, errors, len(records.data))

    @override
    def from_json(self, records: ByteStrings, errors: Int32s) -> ByteStrings:
        """msgpack cannot hold a number such as 2**64."""
        return _convert(records, errors, msgspec.json.decode, msgspec.msgpack.encode)


def _convert(
    values: ByteStrings,
    errors: Int32s,
    decode: Callable[[bytes], object],
    encode: Callable[[object], bytes],
) -> ByteStrings:
    records = values.tolist()
    for row in np.flatnonzero(errors == 0).tolist():
        try:
            records[row] = encode(decode(records[row]))
        except RecursionError:
            errors[row] = reasons.TOO_DEEP
        except msgspec.MsgspecError, TypeError, ValueError, OverflowError:
            errors[row] = reasons.NOT_MSGPACK
    return ByteStrings.of(records)
