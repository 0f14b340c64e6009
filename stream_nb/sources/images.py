"""PNG and JPEG files, and HDF5 files in which each data set holds the images of one class."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stream_nb import limits
from stream_nb.errors import InputError, require
from stream_nb.sources.options import SourceOptions, file_format
from stream_nb.sources.rows import Rows, gathered
from stream_nb.sources.streams import too_large

_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
_SLICE_BYTES = 4 << 20  # of an HDF5 data set, read at once
_CACHE_BYTES = 64 << 20  # so that a compressed chunk that spans many slices is unpacked once


def is_image(path: Path) -> bool:
    if file_format(path) == "image":
        return True
    if path.is_file():
        with path.open("rb") as file:
            if file.read(8).startswith(_SIGNATURES):
                return True
    if file_format(path) == "other image":
        raise InputError(f"{path}: only PNG and JPEG images are read; convert it or move it away")
    return False


def read_image(path: Path) -> bytes:
    if not (size := path.stat().st_size):
        raise InputError(f"{path}: the file is empty")
    if size > limits.RECORD_BYTES:
        raise too_large(str(path))
    return path.read_bytes()


def read_hdf5(source: str, options: SourceOptions) -> Iterator[Rows]:
    h5py = require("h5py", "hdf5")
    field, label = options.only_field(["image"], source, "images"), options.path_label(source)
    with h5py.File(source, "r", rdcc_nbytes=_CACHE_BYTES) as file:
        names: list[str] = []
        file.visit_links(names.append)
        sizes = {}
        for name in names:
            if (item := file.get(name)) is None:
                raise InputError(f"{source}, {name!r}: the link leads nowhere")
            if isinstance(item, h5py.Dataset):
                _check_shape(item, f"{source}, data set {name!r}")
                sizes[name] = len(item)
        if not sizes:
            raise InputError(f"{source} holds no data sets")
        images = (
            (f"{name}/{index}", png, label or name.rpartition("/")[2])
            for name in sizes
            for index, png in enumerate(_pngs(file[name], f"{source}, data set {name!r}"))
        )
        yield from gathered(images, field, options, f"{source}, ", sum(sizes.values()))


def _check_shape(dataset: Any, where: str) -> None:
    shape: tuple[int, ...] = dataset.shape or ()
    is_stack = len(shape) >= 3 and shape[3:] in ((), (1,), (3,), (4,)) and all(shape[1:])
    if not is_stack or dataset.dtype.kind not in "uif":
        raise InputError(
            f"{where}: expected images as N x H x W or N x H x W x 3 bytes, "
            f"found {' x '.join(map(str, shape)) or 'one'} of {dataset.dtype}"
        )
    if shape[1] * shape[2] > limits.PIXELS:
        raise InputError(f"{where}: its images are past the limit of {limits.PIXELS:,} pixels")


def _pngs(dataset: Any, where: str) -> Iterator[bytes]:
    import numpy as np

    pillow = require("PIL.Image", "hdf5")
    step = max(1, _SLICE_BYTES // (math.prod(dataset.shape[1:]) * dataset.dtype.itemsize))
    for start in range(0, len(dataset), step):
        values = dataset[start : start + step]
        with np.errstate(invalid="ignore"):
            images = values.astype(np.uint8, copy=False)
        if images is not values and (wrong := values[images != values]).size:
            raise InputError(f"{where}: pixels must be whole numbers from 0 to 255, not {wrong[0]}")
        for pixels in images[..., 0] if images.shape[3:] == (1,) else images:
            png = io.BytesIO()
            pillow.fromarray(pixels).save(png, "PNG", compress_level=1)
            yield png.getvalue()
