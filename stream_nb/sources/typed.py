"""Columns whose values have types, not only text: a query's result, and Parquet."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.errors import InputError, StreamNBError, UsageError, require
from stream_nb.sources.options import SourceOptions, fold, listed
from stream_nb.sources.rows import Rows, chunked, encode_columns, with_label
from stream_nb.sources.streams import check_expansion

_BATCH_BYTES = 4 << 20
_MAX_BATCH_ROWS = 8192


class TypedColumns:
    """Picks the wanted columns, and writes their values as JSON Lines."""

    def __init__(self, names: Sequence[str], options: SourceOptions, source: str, prefix: str):
        if options.columns:
            if len(options.columns) > len(names):
                raise UsageError(f"--columns names more than {source} has: {listed(names)}")
            names = options.given_columns()
        wanted = (*options.required, *options.optional)
        roots = {name: _path_root(name, names) for name in wanted}
        self.positions = options.positions(names, source, roots)
        self._kinds = {root: "nested" for name, root in roots.items() if root != name}
        self._kinds |= {options.label: "label", **dict(options.schema.fields)}
        self._options, self._prefix = options, prefix

    def encode(
        self, values: Mapping[int, Sequence[Any]], first: int, label: str | None = None
    ) -> bytes:
        """`values` holds columns by position, from row number `first`."""
        columns = {
            name: self._clean(values[at], name, first) for name, at in self.positions.items()
        }
        return encode_columns(with_label(columns, self._options, label))

    def _clean(self, values: Sequence[Any], name: str, first: int) -> Sequence[Any]:
        types, kind = set(map(type, values)), self._kinds.get(name, "kept")
        if types == {str} and kind != "nested":
            return list(map(str.strip, values))
        if kind != "text" and types <= {int, bool, type(None)}:
            return values
        cleaned = list[object]()
        try:
            for value in values:
                cleaned.append(_json_value(value, kind, self._options.encoding))
        except UnicodeError:
            raise InputError(
                f"{self._prefix}{first + len(cleaned)}: the bytes in {name!r} are not text; "
                "name their encoding with --encoding"
            ) from None
        return cleaned


def read_parquet(source: str, options: SourceOptions) -> Iterator[Rows]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    prefix, label = f"{source}, row ", options.path_label(source)
    stored, expanded, first = Path(source).stat().st_size, 0, 1
    try:
        # An open file, since pyarrow would take some names for URLs.
        with Path(source).open("rb") as opened:
            file = parquet.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)
            names, metadata = file.schema_arrow.names, file.metadata
            columns = TypedColumns(names, options, source, prefix)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            encoded = sum(group.total_byte_size for group in groups)
            check_expansion(source, stored, max(encoded, metadata.num_rows))
            wanted = {position: names[position] for position in columns.positions.values()}
            for batch in _batches(file, list(wanted.values()), encoded):
                check_expansion(source, stored, expanded := expanded + batch.nbytes)
                values = {at: _to_python(batch.column(name)) for at, name in wanted.items()}
                rows = range(first, first + len(batch))
                jsonl = columns.encode(values, first, label)
                yield from chunked(Rows(jsonl, prefix, rows, (rows.stop - 1) / metadata.num_rows))
                first = rows.stop
    except StreamNBError:
        raise
    except (arrow.ArrowException, KeyError, OSError, OverflowError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot read {source} as Parquet: {cause}") from None


def _batches(file: Any, names: list[str], encoded_bytes: int) -> Iterator[Any]:
    """Rows may be words or whole images, so batches are sized by the first and the mean row."""
    if (sample := next(file.iter_batches(16, columns=names, use_threads=False), None)) is None:
        return
    row_bytes = max(1, sample.nbytes // len(sample), encoded_bytes // file.metadata.num_rows)
    size = max(1, min(_MAX_BATCH_ROWS, _BATCH_BYTES // row_bytes))
    yield from file.iter_batches(size, columns=names, use_threads=False)


def _to_python(array: Any) -> list[Any]:
    arrow = require("pyarrow", "parquet")
    # By way of text, a 32-bit 0.1 stays 0.1, as in CSV, and does not become 0.10000000149.
    steps = [_retyped(array.type, floats, arrow) for floats in (arrow.string(), arrow.float64())]
    for step in steps:
        array = array if step == array.type else array.cast(step, safe=False)
    return list(array.to_pylist(maps_as_pydicts="lossy"))


def _retyped(old: Any, floats: Any, arrow: Any) -> Any:
    """The type with `floats` for 32-bit floats, and without nanoseconds, which Python lacks."""
    if arrow.types.is_struct(old):
        return arrow.struct([one.with_type(_retyped(one.type, floats, arrow)) for one in old])
    if arrow.types.is_map(old):
        return arrow.map_(old.key_type, _retyped(old.item_type, floats, arrow))
    if isinstance(old, arrow.ListType | arrow.LargeListType | arrow.FixedSizeListType):
        return arrow.large_list(_retyped(old.value_type, floats, arrow))
    if arrow.types.is_timestamp(old) and old.unit == "ns":
        return arrow.timestamp("us", old.tz)
    return floats if old == arrow.float32() else old


def _path_root(name: str, columns: Sequence[str]) -> str:
    """The column that a path starts with. A column that is spelled with the dots wins.

    >>> _path_root("ticket.tags.0", ["id", "Ticket"]), _path_root("a.b", ["a", "a.b"])
    ('ticket', 'a.b')
    """
    folded, steps = set(map(fold, columns)), name.split(".")
    starts = (".".join(steps[:length]) for length in range(len(steps), 0, -1))
    return next((start for start in starts if fold(start) in folded), name)


def _json_value(value: object, kind: str, encoding: str) -> object:
    if isinstance(value, bytes | memoryview) and kind not in ("image", "kept"):
        value = bytes(value).decode(encoding)
    if isinstance(value, str) and kind == "nested":  # JSON, kept in a column of text
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.Raw(msgspec.json.format(value.encode(), indent=-1))
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        # JSON has neither. NaN is a missing value; an infinity goes on, to be refused by name.
        return None if math.isnan(value) else str(value)
    if kind == "text" and isinstance(value, int | float | Decimal):
        return str(value)
    return value
