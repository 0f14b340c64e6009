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
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel
from stream_nb.overlap import in_halves

FAMILIES = ("pixel values", "colour by gradient", "texture by gradient")

_SIDE = 512  # larger images are shrunk, which bounds the work for each
_SHARED_FROM = 8  # images in a batch that is worth a second core
_GRADIENTS = 8
_COLOUR_BITS = 5  # for each of red, green and blue
_COLOURS_AT = 3 * 256
_TEXTURES_AT = _COLOURS_AT + (_GRADIENTS << 3 * _COLOUR_BITS)
_BINS = _TEXTURES_AT + 256 * _GRADIENTS


class _TooLargeError(Exception):
    pass


def featurise(cells: Cells, column: int, family: int, mask: int, _: Glossary | None) -> Bags:
    require("PIL.Image", "images")
    values = cells.values(column)
    bags = [Bags.room(1, 0)] * len(values)

    def fill(rows: slice) -> None:
        histogram, used = np.zeros(_BINS, np.int32), np.empty(_BINS + 1, np.int32)
        for row in range(rows.start, rows.stop):
            if not values[row] or cells.problems[row]:
                continue
            try:
                pixels = _decode(values[row])
            except _TooLargeError:
                cells.reject(row, problems.TOO_MANY_PIXELS, column)
            except Exception:  # Pillow raises many kinds of error on damaged files
                cells.reject(row, problems.BAD_IMAGE, column)
            else:
                bins = _count(pixels, np.empty(pixels.shape[:2], np.int32), histogram, used)
                bags[row] = Bags.room(1, bins)
                _drain(histogram, used[:bins], family, mask, *bags[row])

    in_halves(len(values), fill, len(values) >= _SHARED_FROM)
    return Bags.stack(bags).merged()  # with few hash bits, several bins share a key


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
    if image.mode != "RGB":
        image = image.convert("RGB")
    if max(image.size) > _SIDE:
        image = image.reduce(-(-max(image.size) // _SIDE))
    return np.array(image)


@inlined
def _add(index: int, histogram: Int32s, used: Int32s, bins: int) -> int:
    """Count one pixel. An image fills few of the bins, so those are listed in used[:bins]."""
    used[bins] = index
    histogram[index] += 1
    return bins + int(histogram[index] == 1)


@kernel
def _count(pixels: Bytes, grey: Int32s, histogram: Int32s, used: Int32s) -> int:
    (height, width), bins = grey.shape, 0
    for y in range(height):
        for x in range(width):
            grey[y, x] = pixels[y, x, 0] + pixels[y, x, 1] + pixels[y, x, 2]
            for channel in range(3):
                bins = _add(channel * 256 + pixels[y, x, channel], histogram, used, bins)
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
                colour = colour << _COLOUR_BITS | pixels[y, x, channel] >> 8 - _COLOUR_BITS
            bins = _add(_COLOURS_AT + colour * _GRADIENTS + gradient, histogram, used, bins)
            bins = _add(_TEXTURES_AT + pattern * _GRADIENTS + gradient, histogram, used, bins)
    return bins


@kernel
def _drain(
    histogram: Int32s, used: Int32s, family: int, mask: int, starts: Ints, keys: Ints,
    counts: Int32s,
) -> None:  # fmt: skip
    """Move the histogram into one bag."""
    for at, index in enumerate(used):
        own = family + (index >= _COLOURS_AT) + (index >= _TEXTURES_AT)
        keys[at], counts[at] = key_of(own, mix(0, index), mask), histogram[index]
        histogram[index] = 0
    starts[1] = len(used)
