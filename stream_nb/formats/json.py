"""JSON records (RFC 8259), bare or in Kafka Connect's envelope."""

from functools import cached_property
from typing import override

from stream_nb.byte_strings import ByteStrings
from stream_nb.formats.columns import Columns, Format, check_sizes
from stream_nb.formats.connect import ConnectEnvelope
from stream_nb.formats.paths import PathResolver
from stream_nb.jit import Int32s


class JsonFormat(Format):
    @override
    def parse(self, values: ByteStrings) -> Columns:
        return self.scan(values, *check_sizes(values))

    @override
    def from_json(self, records: ByteStrings, errors: Int32s) -> ByteStrings:
        return records

    def scan(self, records: ByteStrings, errors: Int32s, size: int) -> Columns:
        """Parse the JSON records that have no error yet, which hold `size` bytes."""
        return self._reader.scan(records, errors, size)

    @cached_property
    def _reader(self) -> PathResolver | ConnectEnvelope:
        return (ConnectEnvelope if self.envelope == "connect" else PathResolver)(self.paths)
