"""Image fields: histograms of pixel values, and of colour and texture by gradient."""

import base64
import io

import numpy as np

from stream_nb import limits
from stream_nb.errors import require
from stream_nb.features import problems
from stream_nb.features.batch import Bags, Glossary
from stream_nb.features.cells import Cells
from stream_nb.features.hashing import key_of, mix
from stream_nb.jit import Bytes, Int32s, Ints, kernel

FAMILIES = ("pixel values", "colour by gradient", "texture by gradient")

_SIDE = 512  # larger images are shrunk, which bounds the work for each
_GRADIENTS = 8
_COLOURS_AT = 3 * 256
_TEXTURES_AT = _COLOURS_AT + 16**3 * _GRADIENTS
_BINS = _TEXTURES_AT + 256 * _GRADIENTS


class _TooLargeError(Exception):
    pass


def featurise(cells: Cells, column: int, family: int, mask: int, _: Glossary | None) -> Bags:
    require("PIL.Image", "images")
    bins, histogram = np.empty(_BINS, np.int64), np.empty(_BINS, np.int32)
    _bin_keys(family, mask, bins)
    # With few hash bits several bins share a key, and a bag holds each key once.
    keys, slots = np.unique(bins, return_inverse=True)
    lengths = np.zeros(len(cells.problems) + 1, np.int64)
    found, counts = [keys[:0]], [histogram[:0]]
    for row, value in enumerate(cells.values(column)):
        if not value or cells.problems[row]:
            continue
        try:
            pixels = _decode(value)
        except _TooLargeError:
            cells.reject(row, problems.TOO_MANY_PIXELS, column)
        except Exception:  # Pillow raises many kinds of error on damaged files
            cells.reject(row, problems.BAD_IMAGE, column)
        else:
            histogram[:] = 0
            _count(pixels, np.empty(pixels.shape[:2], np.int32), slots, histogram)
            used = np.flatnonzero(histogram > 0)
            found.append(keys[used])
            counts.append(histogram[used])
            lengths[row + 1] = len(used)
    return Bags(np.cumsum(lengths), np.concatenate(found), np.concatenate(counts))


def _decode(value: bytes) -> Bytes:
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    data = base64.b64decode(value)
    # Opening through the plug-ins reads only the header, and admits no other format.
    is_png = data.startswith(b"\x89PNG")
    reader = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    image: Image.Image = reader(io.BytesIO(data))
    if image.width * image.height > limits.PIXELS:
        raise _TooLargeError
    if image.mode == "I;16":  # converting would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGB")
    if max(image.size) > _SIDE:
        image = image.reduce(-(-max(image.size) // _SIDE))
    return np.array(image)


@kernel
def _bin_keys(family: int, mask: int, keys: Ints) -> None:
    for index in range(_BINS):
        own = family + (index >= _COLOURS_AT) + (index >= _TEXTURES_AT)
        keys[index] = key_of(own, mix(0, index), mask)


@kernel
def _count(pixels: Bytes, grey: Int32s, slots: Ints, histogram: Int32s) -> None:
    height, width = grey.shape
    for y in range(height):
        for x in range(width):
            grey[y, x] = pixels[y, x, 0] + pixels[y, x, 1] + pixels[y, x, 2]
            for channel in range(3):
                histogram[slots[channel * 256 + pixels[y, x, channel]]] += 1
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            slope = abs(grey[y, x + 1] - grey[y, x - 1]) + abs(grey[y + 1, x] - grey[y - 1, x])
            gradient = pattern = colour = 0
            for step in range(_GRADIENTS - 1):
                gradient += slope >= 4 << step
            for neighbour in range(9):
                if neighbour != 4:
                    near = grey[y - 1 + neighbour // 3, x - 1 + neighbour % 3]
                    pattern = pattern << 1 | (near >= grey[y, x])
            for channel in range(3):
                colour = colour << 4 | pixels[y, x, channel] >> 4
            histogram[slots[_COLOURS_AT + colour * _GRADIENTS + gradient]] += 1
            histogram[slots[_TEXTURES_AT + pattern * _GRADIENTS + gradient]] += 1
