"""Many byte strings in one buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.jit import Bytes, Flags, Ints, as_array

UNREADABLE = -2  # the length of a record whose batch could not be read; a null has -1


class ByteStrings(NamedTuple):
    data: Bytes
    starts: Ints
    ends: Ints  # below the start for a null

    @classmethod
    def of(cls, values: Sequence[bytes]) -> ByteStrings:
        lengths = np.fromiter(map(len, values), np.int64, len(values))
        ends = lengths.cumsum()
        return cls(as_array(b"".join(values)), ends - lengths, ends)

    @classmethod
    def of_lines(cls, lines: bytes) -> ByteStrings:
        """Each line ends in a line feed."""
        data = as_array(lines)
        ends = (data == 10).nonzero()[0]
        starts = np.zeros(len(ends), np.int64)
        starts[1:] = ends[:-1] + 1
        return cls(data, starts, ends)

    @property
    def records(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints | Flags | slice) -> ByteStrings:
        return ByteStrings(self.data, self.starts[rows], self.ends[rows])

    def tolist(self) -> list[bytes]:
        """The values, with an empty one for a null."""
        view, spans = self.data.data, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [bytes(view[start : max(start, end)]) for start, end in spans]
