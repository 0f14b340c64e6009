"""Image fields: histograms of pixel values, and of colour and texture by gradient."""

import base64
import io
from collections.abc import Iterable, Iterator

import numpy as np

from stream_nb import limits
from stream_nb.errors import require
from stream_nb.features import problems
from stream_nb.features.batch import Bags, Glossary
from stream_nb.features.cells import Columns
from stream_nb.features.hashing import key_of, mix
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.overlap import in_halves

FAMILIES = ("pixel values", "colour by gradient", "texture by gradient")

_SIDE = 512  # larger images are shrunk, which bounds the work for each
_SHARED_FROM = 8  # images in a batch that is worth a second core
_GROUP_BYTES = 1 << 20  # of pixels that are counted in one call
_GRADIENTS = 8
_COLOUR_BITS = 5  # for each of red, green and blue
_COLOURS_AT = 3 * 256
_TEXTURES_AT = _COLOURS_AT + (_GRADIENTS << 3 * _COLOUR_BITS)
_BINS = _TEXTURES_AT + 256 * _GRADIENTS


class _TooLargeError(Exception):
    pass


def featurise(cells: Columns, column: int, family: int, mask: int, _: Glossary | None) -> Bags:
    require("PIL.Image", "images")
    values = cells.values(column)

    def pixels_of(row: int) -> Bytes:
        try:
            if values[row] and not cells.problems[row]:
                return _decode(values[row])
        except _TooLargeError:
            cells.reject(row, problems.TOO_MANY_PIXELS, column)
        except Exception:  # Pillow raises many kinds of error on damaged files
            cells.reject(row, problems.BAD_IMAGE, column)
        return np.empty((0, 1, 3), np.uint8)

    def fill(rows: slice) -> list[Bags]:
        images = map(pixels_of, range(rows.start, rows.stop))
        return [_bags(group, family, mask) for group in _grouped(images)]

    halves = in_halves(len(values), fill, len(values) >= _SHARED_FROM)
    bags = Bags.stack([each for half in halves for each in half])
    return bags.merged()  # with few hash bits, several bins share a key


def _grouped(images: Iterable[Bytes]) -> Iterator[list[Bytes]]:
    """A kernel call for each small image would have the threads queue for the GIL."""
    group, size = [], 0
    for image in images:
        group.append(image)
        if (size := size + image.size) > _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _bags(images: list[Bytes], family: int, mask: int) -> Bags:
    widths, sizes = np.array([(image.shape[1], image.size // 3) for image in images]).T.copy()
    bags = Bags.room(len(images), np.minimum(5 * sizes, _BINS).sum())
    _featurise(
        np.concatenate(images, axis=None), widths, sizes, family, mask,
        np.empty((3, sizes.max()), np.int32), np.zeros(_BINS, np.int32),
        np.empty(_BINS + 1, np.int32), *bags,
    )  # fmt: skip
    return Bags.stack([bags])  # a copy, without the room that was not used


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
    return np.asarray(image)


@inlined
def _add(index: int, histogram: Int32s, used: Int32s, bins: int) -> int:
    """Count one pixel. An image fills few of the bins, so those are listed in used[:bins]."""
    before = histogram[unsigned(index)]
    histogram[unsigned(index)], used[unsigned(bins)] = before + 1, index
    return bins + int(before == 0)


@inlined
def _count(pixels: Bytes, width: int, planes: Int32s, histogram: Int32s, used: Int32s) -> int:
    """Bins are found for the whole image before any is counted, so that those loops vectorise."""
    grey, colours, textures, bins = planes[0, : len(pixels) // 3], planes[1], planes[2], 0
    for at in range(len(grey)):
        total = colour = 0
        for channel in range(3):
            value = pixels[unsigned(3 * at + channel)]
            total, colour = total + value, colour << _COLOUR_BITS | value >> 8 - _COLOUR_BITS
        grey[at], colours[at] = total, _COLOURS_AT + colour * _GRADIENTS
    for at in range(len(grey)):
        for channel in range(3):
            bins = _add(channel * 256 + pixels[unsigned(3 * at + channel)], histogram, used, bins)
    for at in range(width + 1, len(grey) - width - 1):
        textures[unsigned(at)] = _texture(grey, at, width)
    for row in range(width, len(grey) - width, width):
        for at in range(row + 1, row + width - 1):
            texture = textures[unsigned(at)]
            bins = _add(colours[unsigned(at)] + (texture & _GRADIENTS - 1), histogram, used, bins)
            bins = _add(_TEXTURES_AT + texture, histogram, used, bins)
    return bins


@inlined
def _texture(grey: Int32s, at: int, width: int) -> int:
    """Which neighbours are at least as bright as a pixel, and how steep it is there."""

    def near(down: int, right: int) -> int:
        return grey[unsigned(at + down * width + right)]  # type: ignore[no-any-return]

    slope = abs(near(0, 1) - near(0, -1)) + abs(near(1, 0) - near(-1, 0))
    gradient = pattern = 0
    for step in range(_GRADIENTS - 1):
        gradient += slope >= 4 << step
    for neighbour in range(9):
        if neighbour != 4:
            pattern = pattern << 1 | (near(neighbour // 3 - 1, neighbour % 3 - 1) >= near(0, 0))
    return pattern * _GRADIENTS + gradient


@kernel
def _featurise(
    pixels: Bytes, widths: Ints, sizes: Ints, family: int, mask: int, planes: Int32s,
    histogram: Int32s, used: Int32s, starts: Ints, keys: Ints, counts: Int32s,
) -> None:  # fmt: skip
    at = end = 0
    for row, size in enumerate(sizes):
        bins = _count(pixels[at : at + 3 * size], widths[row], planes, histogram, used)
        for index in used[:bins]:
            own = family + (index >= _COLOURS_AT) + (index >= _TEXTURES_AT)
            keys[end], counts[end] = key_of(own, mix(0, index), mask), histogram[index]
            histogram[index], end = 0, end + 1
        starts[row + 1], at = end, at + 3 * size
