"""An HDF5 file in which each data set holds the images of one class."""

import io
import math
from collections.abc import Iterator
from typing import Any

from stream_nb import limits
from stream_nb.errors import InputError, require
from stream_nb.sources.images import image_record
from stream_nb.sources.reading import SourceOptions
from stream_nb.sources.rows import Rows, gathered

_SLAB_BYTES = 4 << 20
_CACHE_BYTES = 64 << 20  # a compressed chunk that spans many slabs is unpacked once


def read(source: str, reading: SourceOptions) -> Iterator[Rows]:
    h5py = require("h5py", "hdf5")
    field = reading.image_field(source)
    with h5py.File(source, "r", rdcc_nbytes=_CACHE_BYTES) as file:
        names: list[str] = []
        file.visit_links(names.append)
        sizes = {}
        for name in names:
            if (item := file.get(name)) is None:
                raise InputError(f"{source}, {name!r}: the link leads nowhere")
            if isinstance(item, h5py.Dataset):
                _check(item, f"{source}, data set {name!r}")
                sizes[name] = len(item)
        if not sizes:
            raise InputError(f"{source} holds no data sets")
        records = (
            image_record(png, f"{name}/{index}", _label(source, name, reading), field, reading)
            for name in sizes
            for index, png in enumerate(_pngs(file[name], f"{source}, data set {name!r}"))
        )
        yield from gathered(records, f"{source}, ", sum(sizes.values()))


def _label(source: str, name: str, reading: SourceOptions) -> str | None:
    return (reading.path_label(source) or name.rpartition("/")[2]) if reading.labeled else None


def _check(dataset: Any, where: str) -> None:
    shape: tuple[int, ...] = dataset.shape or ()
    stacked = len(shape) >= 3 and shape[3:] in ((), (1,), (3,), (4,)) and all(shape[1:])
    if not stacked or dataset.dtype.kind not in "uif":
        raise InputError(
            f"{where}: expected images as N x H x W or N x H x W x 3 bytes, "
            f"found {' x '.join(map(str, shape)) or 'one'} of {dataset.dtype}"
        )
    if shape[1] * shape[2] > limits.PIXELS:
        raise InputError(f"{where}: its images are past the limit of {limits.PIXELS:,} pixels")


def _pngs(dataset: Any, where: str) -> Iterator[bytes]:
    import numpy as np

    pillow = require("PIL.Image", "hdf5")
    step = max(1, _SLAB_BYTES // (math.prod(dataset.shape[1:]) * dataset.dtype.itemsize))
    for start in range(0, len(dataset), step):
        values = dataset[start : start + step]
        with np.errstate(invalid="ignore"):
            slab = values.astype(np.uint8, copy=False)
        if slab is not values and (wrong := values[slab != values]).size:
            raise InputError(f"{where}: pixels must be whole numbers from 0 to 255, not {wrong[0]}")
        for pixels in slab[..., 0] if slab.shape[3:] == (1,) else slab:
            png = io.BytesIO()
            pillow.fromarray(pixels).save(png, "PNG", compress_level=1)
            yield png.getvalue()
