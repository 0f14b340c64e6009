"""A record's time, in milliseconds since 1970."""

import numpy as np

from stream_nb.formats import reasons
from stream_nb.formats.columns import FLOAT, STRING, Columns
from stream_nb.formats.json_syntax import ZERO
from stream_nb.formats.numbers import parse_floats
from stream_nb.jit import Bytes, Floats, Int32s, Ints, inlined, kernel

_MOST_SECONDS = 1e11  # the year 5138; as milliseconds it is 1973, so larger numbers are those
_FURTHEST = 1e15  # later than any date, and small enough to multiply
_BAD, _DAY = 1 << 40, 86_400_000


def with_timestamps(columns: Columns, timestamps: Ints) -> Columns:
    """Add a last column with Kafka's timestamps. A negative one means that there is none."""
    starts = len(columns.data) + 8 * np.arange(len(timestamps), dtype=np.int32)
    spans = np.empty((len(columns.spans) + 1, len(timestamps), 3), np.int32)
    spans[:-1], spans[-1, :, 0], spans[-1, :, 1] = columns.spans, FLOAT, starts
    spans[-1, :, 2] = starts + 8
    values = np.where(timestamps < 0, np.nan, timestamps).view(np.uint8)
    return Columns(np.concatenate([columns.data, values]), spans, columns.errors)


def read_times(columns: Columns, column: int, in_milliseconds: bool = False) -> Ints:
    """ISO 8601, or a count of seconds or milliseconds. A record with neither is rejected."""
    times = _parse_times(columns, column, in_milliseconds)
    if not np.isfinite(times).all():
        columns.reject(np.isnan(times), reasons.NO_TIME, column)
        columns.reject(np.isinf(times), reasons.BAD_TIME, column)
        times[~np.isfinite(times)] = 0
    return np.floor(times.clip(-_FURTHEST, _FURTHEST)).astype(np.int64)


def read_dates(columns: Columns, column: int) -> Floats:
    """Likewise for a date field, which may be missing: it is then NaN."""
    times = _parse_times(columns, column, False)
    columns.reject(bad := np.abs(times) > _FURTHEST, reasons.BAD_TIME, column)
    return np.where(bad, np.nan, times)


def _parse_times(columns: Columns, column: int, in_milliseconds: bool) -> Floats:
    spans, dates = columns.spans[column].copy(), np.full(len(columns.errors), np.nan)
    _parse_dates(columns.data, spans, dates)
    counts = parse_floats(columns.data, spans)
    if not in_milliseconds:
        _to_milliseconds(counts)
    return np.where(np.isnan(dates), counts, dates)


@kernel
def _to_milliseconds(counts: Floats) -> None:
    """A number's size tells its unit. Microseconds and nanoseconds are known from 2001 to 2286."""
    for row, count in enumerate(counts):
        if 19000101 <= count <= 21991231 and count % 1 == 0:  # YYYYMMDD, or seconds of 1970
            day = _day_of(int(count) // 10_000, int(count) // 100 % 100, int(count) % 100)
            counts[row] = count * 1000 if day == _BAD else day * _DAY
        elif abs(count) < _MOST_SECONDS:
            counts[row] = count * 1000
        elif 1e15 <= count < 1e16:
            counts[row] = count / 1e3
        elif 1e18 <= count < 1e19:
            counts[row] = count / 1e6


@kernel
def _parse_dates(data: Bytes, spans: Int32s, out: Floats) -> None:
    """Read each string that is a date, and empty its span."""
    for row in range(len(spans)):
        value_type, start, end = spans[row]
        if value_type == STRING and end - start >= 10 and data[start + 4] == ord("-"):
            out[row], spans[row, 2] = _parse_date(data, start + 0, end + 0), start


@inlined
def _parse_date(data: Bytes, at: int, end: int) -> float:
    """YYYY-MM-DD[Thh:mm[:ss[.fraction]][Z or ±hh[[:]mm]]], or infinity. With no zone it is UTC."""
    year, month = _digits(data, at, 4, end), _digits(data, at + 5, 2, end)
    day = _day_of(year, month, _digits(data, at + 8, 2, end))
    if day == _BAD or data[at + 7] != ord("-"):
        return np.inf
    milliseconds, at = day * _DAY, at + 10
    if at == end:
        return float(milliseconds)
    hour, minute, second = _digits(data, at + 1, 2, end), _digits(data, at + 4, 2, end), 0
    if hour > 24 or minute > 59 or data[at + 3] != ord(":"):
        return np.inf
    if data[at] | 32 != ord("t") and data[at] != ord(" "):
        return np.inf
    at += 6
    if at < end and data[at] == ord(":"):
        second, at = _digits(data, at + 1, 2, end), at + 3
    if at + 1 < end and (data[at] == ord(".") or data[at] == ord(",")):
        at, unit = at + 1, 100
        while at < end and ZERO <= data[at] <= ZERO + 9:
            milliseconds, unit, at = milliseconds + (data[at] - ZERO) * unit, unit // 10, at + 1
    offset = _zone_minutes(data, at, end)
    if second > 60 or abs(offset) >= 24 * 60:
        return np.inf
    return float(milliseconds + ((hour * 60 + minute - offset) * 60 + second) * 1000)


@inlined
def _zone_minutes(data: Bytes, at: int, end: int) -> int:
    at += at + 1 < end and data[at] == ord(" ")
    if at >= end or (at + 1 == end and data[at] | 32 == ord("z")):
        return 0
    length, hours, minutes = end - at, _digits(data, at + 1, 2, end), 0
    if length == 5 or (length == 6 and data[at + 3] == ord(":")):
        minutes = _digits(data, end - 2, 2, end)
    elif length != 3:
        return _BAD
    if minutes > 59 or (data[at] != ord("+") and data[at] != ord("-")):
        return _BAD
    return (60 * hours + minutes) * (1 if data[at] == ord("+") else -1)


@inlined
def _digits(data: Bytes, at: int, count: int, end: int) -> int:
    value = 0
    for place in range(at, at + count):
        if place >= end or not ZERO <= data[place] <= ZERO + 9:
            return _BAD
        value = 10 * value + data[place] - ZERO
    return value


@inlined
def _day_of(year: int, month: int, day: int) -> int:
    """Counted from 1970; `_BAD` if there is no such date."""
    if year > 9999 or not 1 <= month <= 12:
        return _BAD
    first = _days_before(year, month)
    return first + day - 1 if 1 <= day <= _days_before(year, month + 1) - first else _BAD


@inlined
def _days_before(year: int, month: int) -> int:
    """From 1970 to the first of a month, which may be 13. It counts years from March."""
    year, month = year - (month < 3), (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468
