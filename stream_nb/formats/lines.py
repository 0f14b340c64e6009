"""Bare lines, as typed into a console producer: the fields, then any label, with tabs between."""

from functools import cached_property
from typing import override

import numpy as np

from stream_nb.byte_strings import ByteStrings, copy
from stream_nb.formats import reasons
from stream_nb.formats.columns import NESTED, STRING, Columns, Format, check_sizes, put
from stream_nb.formats.json import JsonFormat
from stream_nb.formats.json_syntax import skip_byte_order_mark, skip_space, utf8_length
from stream_nb.jit import Int32s, Ints, kernel
from stream_nb.settings import HEADER, KEY, TIMESTAMP, WAS, WEIGHT

_TAB = ord("\t")


class LineFormat(Format):
    @override
    def parse(self, values: ByteStrings) -> Columns:
        columns = Columns.blank(len(self.names), *check_sizes(values))
        _split_lines(values, self._places, self._ends_in_label, columns)
        return columns

    @override
    def from_json(self, records: ByteStrings, errors: Int32s) -> ByteStrings:
        columns, width = JsonFormat([*self.order, WAS, WEIGHT]).parse(records), len(self.order)
        lines = list(map(b"\t".join, zip(*map(columns.values, range(width)), strict=True)))
        types, starts, ends = np.moveaxis(columns.spans, -1, 0)
        unfit = (ends[width:] > starts[width:]).any(axis=0) | (types == NESTED).any(axis=0)
        unfit |= len(self._places) < width
        errors[unfit | [line.count(b"\t") != width - 1 for line in lines]] = reasons.NOT_A_LINE
        return ByteStrings.of(lines)

    @override
    def predictions_from_json(self, predictions: ByteStrings, errors: Int32s) -> ByteStrings:
        return predictions

    @cached_property
    def _places(self) -> Ints:
        held = (name for name in self.order if not is_metadata(name))
        return np.array([self.names.index(name) for name in held], np.int64)

    @property
    def _ends_in_label(self) -> bool:
        return self.labeled and not is_metadata(self.order[-1])


def is_metadata(name: str) -> bool:
    return name in (KEY, TIMESTAMP) or name.startswith((HEADER, f"{KEY}."))


@kernel
def _split_lines(lines: ByteStrings, places: Ints, labeled: bool, out: Columns) -> None:
    """A line is `field TAB field ... TAB label`, and its value `i` goes to column places[i].

    The label follows the last tab, and spare tabs stay in the last field. Values are trimmed.
    """
    data, to = lines.data, 0
    for row in range(len(lines.starts)):
        end, last_tab = lines.ends[row], -1
        start = at = skip_byte_order_mark(data, lines.starts[row], end)
        while at < end and not out.errors[row]:
            size = utf8_length(data, at, end) if data[at] >= 0x80 else 1
            out.errors[row] = 0 if size else reasons.NOT_UTF8
            last_tab = at if data[at] == _TAB else last_tab
            at += size
        fields_end = last_tab if labeled and last_tab >= 0 else end
        for index in range(0 if out.errors[row] else len(places)):
            stop = fields_end
            if labeled and index == len(places) - 1:
                start, stop = fields_end + 1, end
            elif index < len(places) - 1 - labeled:
                stop = start
                while stop < fields_end and data[stop] != _TAB:
                    stop += 1
            left, right, start = skip_space(data, start, stop), stop, stop + 1
            while right > left and data[right - 1] <= ord(" "):
                right -= 1
            if right > left:
                put(out.spans[places[index]], row, STRING, to, to + right - left)
                to = copy(data, left, right, out.data, to)
