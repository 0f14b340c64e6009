"""The snapshot format: one msgpack map, described in docs/snapshots.md."""

import itertools
from collections.abc import Buffer, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, NamedTuple

import msgpack
import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from stream_nb import limits
from stream_nb.errors import SnapshotError
from stream_nb.features import descriptor
from stream_nb.features.batch import Bags, Features
from stream_nb.features.featuriser import Featuriser
from stream_nb.features.hashing import HASH_BITS
from stream_nb.features.unicode import VERSIONS as UNICODE_VERSIONS
from stream_nb.model import moments, products
from stream_nb.model.coefficients import Weights
from stream_nb.model.sample import SampledInputs
from stream_nb.model.statistics import (
    NO_BUCKET,
    BucketCopy,
    StatisticsCopy,
    WindowCopy,
    WindowPosition,
)
from stream_nb.model.sums import Sums
from stream_nb.model.table import CountBlock, CountColumns, PackedCounts, narrowed, widened
from stream_nb.model.vectors import VectorSums
from stream_nb.settings import (
    FEATURISER_VERSION,
    KINDS,
    PredictionOptions,
    ReadOptions,
    Schema,
    ScoringOptions,
)
from stream_nb.state.offsets import Coverage, KeyCounts, OffsetRanges

VERSION = 2  # written; version 1 is still read

_OPENING = b"\x85" + b"".join(map(msgpack.packb, ("format", "stream-nb", "version")))
_CLOSING = msgpack.packb("crc32c") + b"\xce"  # then four bytes
_BIN_32 = b"\xc6"  # msgpack's mark for bytes; then their length, in four
_DAMAGE = msgspec.MsgspecError, ValueError, KeyError, OverflowError, RecursionError
_MOST = 2**61  # a sum that overflowed would be a negative index in a kernel
_PIECE = 1 << 18  # values packed at once; other threads wait for no more than that

type _Time = Annotated[int, msgspec.Meta(ge=NO_BUCKET, le=-NO_BUCKET)]


class PythonOptions(msgspec.Struct, frozen=True, rename={"prediction": "answering"}):
    """What the Python class needs to come back as it was saved."""

    scoring: ScoringOptions = ScoringOptions()
    prediction: PredictionOptions = PredictionOptions()
    labels: dict[str, str] = {}  # each class's type: str, int, ...

    def merged(self, other: PythonOptions) -> PythonOptions:
        first = self if self != PythonOptions() else other
        return msgspec.structs.replace(first, labels=other.labels | self.labels)


@dataclass(frozen=True)
class Snapshot:
    """A `ModelState` as plain values."""

    statistics: StatisticsCopy
    options: ReadOptions = field(default_factory=ReadOptions)
    offsets: OffsetRanges = field(default_factory=OffsetRanges)
    from_files: int = 0
    weights: Weights | None = None
    python: PythonOptions = field(default_factory=PythonOptions)
    keys: KeyCounts | None = None  # of a keyed model

    @property
    def coverage(self) -> Coverage:
        position = window.position if (window := self.statistics.window) else None
        return Coverage(self.statistics.records, self.offsets, self.from_files, self.keys, position)

    @property
    def outline(self) -> Outline:
        return Outline(self.statistics.schema, self.options, self.coverage)

    @property
    def configuration(self) -> tuple[Schema, ReadOptions]:
        """A snapshot that has learned nothing holds no model to its older features."""
        schema = self.statistics.schema
        return schema if self.statistics.records else schema.upgraded(), self.options


class Outline(NamedTuple):
    """What a snapshot's header tells of it."""

    schema: Schema
    options: ReadOptions
    coverage: Coverage


class _Source(msgspec.Struct):
    topic: str | None = None
    topic_id: str | None = None
    offsets: dict[int, tuple[tuple[int, int], ...]] = {}
    files: bool | Annotated[int, msgspec.Meta(ge=0)] = 0  # version 1 has no count
    epochs: dict[int, Annotated[int, msgspec.Meta(ge=-1, lt=2**31)]] = {}
    catching_up: bool = False
    keys: KeyCounts | None = None


class _Totals(msgspec.Struct):
    """What goes with one set of arrays."""

    records: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    classes: Annotated[list[str], msgspec.Meta(max_length=2 * limits.CLASSES)]
    ceiling: Annotated[int, msgspec.Meta(ge=0, le=2 << HASH_BITS)]


class _Bucket(_Totals):
    number: _Time
    earliest: _Time


class _Window(msgspec.Struct):
    newest: _Time
    rows: Annotated[int, msgspec.Meta(ge=0, le=2**50)]
    late: _Time
    early: _Time
    buckets: list[_Bucket]


class _Header(_Totals, rename={"options": "rules", "source": "origin"}):
    featuriser: int
    unicode: str
    schema: Schema
    options: ReadOptions
    source: _Source
    weights: Weights | None
    python: PythonOptions
    window: _Window | None = None


class _Stored(msgspec.Struct):
    version: Literal[1, 2]
    header: dict[str, Any]
    arrays: dict[str, list[tuple[Literal["<i1", "<i2", "<i4", "<i8"], memoryview]]]

    def within(self, prefix: str) -> _Stored:
        """Only the arrays whose names start so, under the rest of their names."""
        own = (name for name in self.arrays if name.startswith(prefix))
        return _Stored(self.version, {}, {name[len(prefix) :]: self.arrays[name] for name in own})

    def pieces(self, name: str) -> list[NDArray[Any]]:
        return [np.frombuffer(data, kind) for kind, data in self.arrays[name]]

    def array(self, name: str, *shape: int) -> NDArray[np.int64]:
        return np.concatenate([np.empty(0, np.int64), *self.pieces(name)]).reshape(shape or -1)


def encode(snapshot: Snapshot) -> Iterator[bytes | memoryview]:
    """The pieces share the snapshot's memory, so to hold them all costs little."""
    checksum = 0
    for piece in _pieces(snapshot):
        checksum = crc32c(piece, checksum)
        yield piece
    yield _CLOSING + checksum.to_bytes(4)


def decode(data: Buffer) -> Snapshot:
    """Raises SnapshotError with a phrase that fits after the file's name."""
    _check_opening(data := memoryview(data))
    body = data[: -len(_CLOSING) - 4]
    if data[len(body) :] != _CLOSING + crc32c(body).to_bytes(4):
        raise SnapshotError("is damaged: its checksum does not match")
    try:
        stored = msgspec.msgpack.decode(data, type=_Stored)
        header = msgspec.convert(stored.header, _Header, str_keys=True)
        schema, options, (_, offsets, files, keys, _) = _outline(header)
        statistics = _statistics(header, stored, schema)
        statistics = statistics._replace(window=_window(header, stored, schema))
    except _DAMAGE as error:
        raise SnapshotError(f"is damaged: {error}") from error
    return Snapshot(statistics, options, offsets, files, _weights(header), header.python, keys)


def decode_outline(chunks: Iterable[bytes]) -> Outline:
    """Takes no more chunks than hold the header, and so cannot check the checksum."""
    data = b""
    for chunk in chunks:
        _check_opening(data := data + chunk)
        (unpacker := msgpack.Unpacker()).feed(data[len(_OPENING) :])
        try:
            _version, _key, header = (unpacker.unpack() for _ in range(3))
            return _outline(msgspec.convert(header, _Header, str_keys=True))
        except msgpack.OutOfData:
            continue
        except _DAMAGE as error:
            raise SnapshotError(f"is damaged: {error}") from error
    raise SnapshotError("is damaged: it ends within its header")


def _check_opening(data: bytes | memoryview) -> None:
    if data[: len(_OPENING)] != _OPENING:
        raise SnapshotError("is not a stream-nb snapshot")
    if len(data) > len(_OPENING) and data[len(_OPENING)] > VERSION:
        raise SnapshotError("is damaged, or from a newer stream-nb: upgrade to open it")


def _outline(header: _Header) -> Outline:
    if not 1 <= header.featuriser <= FEATURISER_VERSION or header.unicode not in UNICODE_VERSIONS:
        raise SnapshotError("has features from a newer stream-nb: upgrade to open it")
    schema = replace(header.schema, featuriser=header.featuriser, unicode=header.unicode)
    _check_offsets(source := header.source)
    offsets = OffsetRanges(
        source.topic, source.topic_id, source.offsets, source.epochs, source.catching_up
    )
    keys = (source.keys or KeyCounts()) if header.options.keyed else None
    coverage = Coverage(header.records, offsets, int(source.files), keys, _position(header))
    return Outline(schema, header.options, coverage)


def _pieces(snapshot: Snapshot) -> Iterator[bytes | memoryview]:
    statistics, offsets, packer = snapshot.statistics, snapshot.offsets, msgpack.Packer()
    source = _Source(
        offsets.topic,
        offsets.topic_id,
        offsets.partitions,
        snapshot.from_files,
        offsets.epochs,
        offsets.catching_up,
        snapshot.keys,
    )
    header = _Header(
        *_totals(statistics),
        featuriser=statistics.schema.featuriser,
        unicode=statistics.schema.unicode,
        schema=statistics.schema,
        options=snapshot.options,
        source=source,
        weights=snapshot.weights,
        python=snapshot.python,
    )
    arrays = _arrays(statistics)
    if statistics.window:
        (_, newest, rows, late, early), copies = statistics.window
        header.window = _Window(newest, rows, late, early, [])
        for number, earliest, bucket in copies:
            header.window.buckets.append(_Bucket(*_totals(bucket), number, earliest))
            arrays |= {f"bucket.{number}.{name}": own for name, own in _arrays(bucket).items()}
    yield _OPENING + packer.pack(VERSION)
    yield packer.pack("header") + packer.pack(msgspec.to_builtins(header, str_keys=True))
    yield packer.pack("arrays") + packer.pack_map_header(len(arrays))
    for name, parts in arrays.items():
        yield packer.pack(name) + packer.pack_array_header(len(parts))
        for part in parts:
            piece = narrowed(part)
            piece = np.ascontiguousarray(part) if piece.dtype == part.dtype else piece
            yield packer.pack_array_header(2) + packer.pack(f"<i{piece.itemsize}")
            yield _BIN_32 + piece.nbytes.to_bytes(4)
            yield piece.view(np.uint8).data


def _totals(statistics: StatisticsCopy) -> tuple[int, list[str], int]:
    return statistics.records, statistics.classes, statistics.sample.ceiling


def _arrays(statistics: StatisticsCopy) -> dict[str, list[NDArray[Any]]]:
    """Each array, in pieces."""
    sample = statistics.sample
    arrays: dict[str, NDArray[Any]] = {
        "sizes": statistics.sums.sizes,
        "moments": statistics.sums.moments,
        **{f"copies.{name}": column for name, column in sample.copies._asdict().items()},
        **{f"sample.{name}": column for name, column in sample.features.bags._asdict().items()},
        "sample.identities": sample.identities,
        "sample.numbers": sample.features.numbers.view(np.int64),
        "sample.present": sample.features.present,
    }
    if statistics.sums.products.size:
        arrays["products"] = statistics.sums.products
    for at, (by_class, joint) in enumerate(statistics.sums.vectors):
        arrays[f"vectors.{at}.sums"] = by_class
        arrays[f"vectors.{at}.products"] = joint[np.tri(len(joint), dtype=np.bool_)]
        arrays[f"sample.vectors.{at}"] = sample.features.vectors[at]
    pieces = {name: _cut(array.ravel()) for name, array in arrays.items()}
    for at, name in enumerate(CountBlock._fields):
        pieces[f"counts.{name}"] = [block[at] for block in statistics.counts.blocks]
    return pieces


def _cut(values: NDArray[Any]) -> list[NDArray[Any]]:
    return [values[start : start + _PIECE] for start in range(0, len(values), _PIECE)]


def _position(header: _Header) -> WindowPosition | None:
    size, window = header.options.window_size, header.window
    _expect(bool(size) == bool(window), "window")
    if not (size and window):
        return None
    return WindowPosition(size, window.newest, window.rows, window.late, window.early)


def _window(header: _Header, stored: _Stored, schema: Schema) -> WindowCopy | None:
    if not ((position := _position(header)) and (window := header.window)):
        return None
    numbers = [each.number for each in window.buckets]
    _expect(numbers == sorted(set(numbers)), "buckets")
    buckets = [
        BucketCopy(
            each.number,
            each.earliest,
            _statistics(each, stored.within(f"bucket.{each.number}."), schema),
        )
        for each in window.buckets
    ]
    _expect(sum(each.statistics.magnitudes()[1] for each in buckets) < _MOST, "counts")
    return WindowCopy(position, buckets)


def _statistics(header: _Totals, stored: _Stored, schema: Schema) -> StatisticsCopy:
    """Kernels trust these arrays, so every index in them is checked."""
    _expect(bool(schema.fields) and all(kind in KINDS for _, kind in schema.fields), "fields")
    classes, families = len(header.classes), len(Featuriser(schema).families)
    _expect(len(set(header.classes)) == classes, "classes")
    sizes = stored.array("sizes", classes, 1 + len(schema.fields))
    _expect(np.abs(sizes, dtype=np.float64).sum() < _MOST, "sizes")
    sums = stored.array("moments", classes, len(schema.named("number")), moments.DIGITS)
    counts, sample = _counts(stored, families, classes), _sample(header, stored, schema, families)
    joint = _products(stored, schema.numbers_together, classes)
    parts = Sums(sizes, sums, joint, _vectors(stored, schema, classes)), counts, sample
    statistics = StatisticsCopy(schema, header.records, header.classes, *parts)
    _expect(statistics.magnitudes()[1] < _MOST, "counts")
    return statistics


def _products(stored: _Stored, numbers: int, classes: int) -> NDArray[np.int64]:
    if not (numbers and classes):
        return widened(products.empty(numbers), classes)
    sums = stored.array("products", classes, products.groups(numbers)[0], -1, products.DIGITS)
    _expect(
        sums.shape[2] in (products.entries(numbers, both) for both in (False, True)), "products"
    )
    return sums


def _vectors(stored: _Stored, schema: Schema, classes: int) -> tuple[VectorSums, ...]:
    sums = []
    for at, length in enumerate(_lengths(stored, schema, "vectors.{}.products")):
        by_class = stored.array(f"vectors.{at}.sums", classes, length)
        triangle = stored.array(f"vectors.{at}.products", length * (length + 1) // 2)
        joint, lower = np.empty((length, length), np.int64), np.tri(length, dtype=np.bool_)
        joint[lower] = joint.T[lower] = triangle
        sums.append(VectorSums(by_class, joint))
    return tuple(sums)


def _lengths(stored: _Stored, schema: Schema, arrays: str) -> Iterator[int]:
    """Of each of the schema's vectors in these arrays, which are empty until one has come."""
    for at, (name, kind) in enumerate(schema.vectors):
        length = descriptor.LENGTH if kind == "image" else schema.lengths.get(name, 0)
        yield length if stored.pieces(arrays.format(at)) else 0


def _counts(stored: _Stored, families: int, classes: int) -> PackedCounts:
    """The blocks are views of the file's bytes. Version 1 has a key for every cell."""
    columns = [stored.pieces(f"counts.{name}") for name in CountColumns._fields]
    if stored.version == 1:
        cells = [np.broadcast_to(np.int8(1), len(keys)) for keys in columns[0]]
    else:
        cells = stored.pieces("counts.cells")
    blocks = list(map(CountBlock, columns[0], cells, *columns[1:], strict=True))
    for block in blocks:
        _expect(0 < len(block.keys) == len(block.cells) and block.cells.min() > 0, "counts")
        _expect(block.cells.sum(dtype=np.float64) == len(block.classes), "counts")
        _expect(_are_keys(block.keys, families) and _are_cells(block, classes), "counts")
    return PackedCounts(blocks)


def _sample(header: _Totals, stored: _Stored, schema: Schema, families: int) -> SampledInputs:
    identities = stored.array("sample.identities")
    inputs = len(identities)
    starts, keys = stored.array("sample.starts", inputs + 1), stored.array("sample.keys")
    _expect(bool(starts[0] == 0 and starts[-1] == len(keys)), "sample")
    _expect(_within(starts, 0, len(keys) + 1) and bool((np.diff(starts) >= 0).all()), "sample")
    repeats = stored.array("sample.counts", len(keys))
    _expect(_are_keys(keys, families) and _within(repeats, 1, 2**31), "sample")
    values = stored.array("sample.numbers", inputs, len(schema.named("number"))).view(np.float64)
    _expect(not (np.abs(values) > limits.NUMBER).any(), "sample")
    present = stored.array("sample.present", inputs, len(schema.fields)) != 0
    lengths = enumerate(_lengths(stored, schema, "sample.vectors.{}"))
    vectors = [
        stored.array(f"sample.vectors.{at}", inputs, n).astype(np.int16) for at, n in lengths
    ]
    features = Features(Bags(starts, keys, repeats.astype(np.int32)), values, present, (*vectors,))
    # Self-weighting takes these out of the counts, which only what was learned leaves whole.
    _expect(np.array_equal(features.identities(schema.featuriser), identities), "sample")
    _expect(bool((np.diff(identities) > 0).all()), "sample")
    copies = CountColumns(*(stored.array(f"copies.{name}") for name in CountColumns._fields))
    _expect(len(copies.keys) == len(copies.classes), "copies")
    _expect(_are_cells(copies, len(header.classes)), "copies")
    copies = copies.where(np.isin(copies.keys, identities))
    return SampledInputs(identities, features, copies, header.ceiling)


def _check_offsets(source: _Source) -> None:
    for partition, ranges in source.offsets.items():
        edges = [0, *itertools.chain.from_iterable(ranges), _MOST]
        _expect(0 <= partition < 2**31 and edges == sorted(edges), "offsets")


def _weights(header: _Header) -> Weights | None:
    """Weights follow from the counts, so impossible ones are dropped, to be fitted afresh."""
    if not (weights := header.weights) or not 0 <= weights.records <= header.records:
        return None
    values = *(weights.components or ()), *weights.biases.values()
    positive = weights.temperature, weights.flood_copies, *weights.floods
    sound = all(abs(value) < _MOST for value in values) and all(0 < n < _MOST for n in positive)
    return weights if sound and all(0 <= length < 2**31 for length in weights.lengths) else None


def _are_cells(cells: CountBlock | CountColumns, classes: int) -> bool:
    labels, occurrences, documents = cells.classes, cells.occurrences, cells.documents
    alike = len(labels) == len(occurrences) == len(documents)
    return alike and _within(labels, 0, classes) and _within(documents, -(2**47), 2**47)


def _are_keys(keys: NDArray[np.int64], families: int) -> bool:
    return _within(keys, 1 << HASH_BITS, families + 1 << HASH_BITS)


def _within(values: NDArray[np.int64], low: int, high: int) -> bool:
    return not len(values) or bool(low <= values.min() and values.max() < high)


def _expect(condition: bool | np.bool_, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} out of range")
