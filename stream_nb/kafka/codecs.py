"""Kafka's four codecs, with a bound on what a batch may expand to."""

import cramjam
import numpy as np

from stream_nb.jit import Bytes

_SNAPPY = 2
_STREAMS = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}
_XERIAL = b"\x82SNAPPY\x00"  # Java frames snappy as a 16-byte header, then sized blocks


def expand(codec: int, data: memoryview, out: Bytes) -> int | None:
    """Decompress into `out` and return the size, or None if it is malformed or does not fit."""
    try:
        if codec == 0:
            out[: len(data)] = np.frombuffer(data, np.uint8)
            return len(data)
        if codec != _SNAPPY:
            return int(_STREAMS[codec].decompress_into(data, out))
        if data[: len(_XERIAL)] != _XERIAL:
            return int(cramjam.snappy.decompress_raw_into(data, out.data))
        at, size = 16, 0
        while at < len(data):
            end = at + 4 + int.from_bytes(data[at : at + 4])
            size += cramjam.snappy.decompress_raw_into(data[at + 4 : end], out.data[size:])
            at = end
    except cramjam.DecompressionError, KeyError, ValueError, OSError:
        return None
    return size
