"""Image fields in featuriser 1: histograms of pixel values, and of colour and texture by gradient.

Later models have a `descriptor` in their place.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import key_of, mix
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.overlap import in_halves

FAMILIES = ("pixel values", "colour by gradient", "texture by gradient")

SHARED_FROM = 8  # images in a batch that is worth a second core
_GROUP_BYTES = 1 << 20  # of pixels that are counted in one call
_GRADIENTS = 8
_COLOUR_BITS = 5  # for each of red, green and blue
_COLOURS_AT = 3 * 256
_TEXTURES_AT = _COLOURS_AT + (_GRADIENTS << 3 * _COLOUR_BITS)
_BINS = _TEXTURES_AT + 256 * _GRADIENTS


class Images(NamedTuple):
    pixels: Bytes  # red, green and blue of each pixel, row by row, image after image
    widths: Ints
    sizes: Ints  # in pixels

    @classmethod
    def of(cls, images: list[Bytes]) -> Images:
        widths, sizes = np.array([(image.shape[1], image.size // 3) for image in images]).T.copy()
        return cls(np.concatenate(images, axis=None), widths, sizes)


class Histogram(NamedTuple):
    """An image fills few of the bins, so those are listed."""

    counts: Int32s
    used: Int32s


def featurise(pixels_of: Callable[[int], Bytes], records: int, family: int, mask: int) -> Bags:
    def fill(rows: slice) -> list[Bags]:
        images = map(pixels_of, range(rows.start, rows.stop))
        return [_bags(group, family, mask) for group in grouped(images)]

    halves = in_halves(records, fill, records >= SHARED_FROM)
    bags = Bags.stack([each for half in halves for each in half])
    return bags.merged()  # with few hash bits, several bins share a key


def grouped(images: Iterable[Bytes]) -> Iterator[Images]:
    """A kernel call for each small image would have the threads queue for the GIL."""
    group, size = [], 0
    for image in images:
        group.append(image)
        if (size := size + image.size) > _GROUP_BYTES:
            yield Images.of(group)
            group, size = [], 0
    if group:
        yield Images.of(group)


def _bags(images: Images, family: int, mask: int) -> Bags:
    bags = Bags.room(len(images.sizes), np.minimum(5 * images.sizes, _BINS).sum())
    planes = np.empty((3, images.sizes.max()), np.int32)
    histogram = Histogram(np.zeros(_BINS, np.int32), np.empty(_BINS + 1, np.int32))
    _count_images(images, family, mask, planes, histogram, bags)
    return Bags.stack([bags])  # a copy, without the room that was not used


@inlined
def count_in(index: int, histogram: Histogram, bins: int) -> int:
    """Count one pixel, given how many bins are in use, and return how many are now."""
    before = histogram.counts[unsigned(index)]
    histogram.counts[unsigned(index)], histogram.used[unsigned(bins)] = before + 1, index
    return bins + int(before == 0)


@inlined
def _count(pixels: Bytes, width: int, planes: Int32s, histogram: Histogram) -> int:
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
            bins = count_in(channel * 256 + pixels[unsigned(3 * at + channel)], histogram, bins)
    for at in range(width + 1, len(grey) - width - 1):
        textures[unsigned(at)] = _texture(grey, at, width)
    for row in range(width, len(grey) - width, width):
        for at in range(row + 1, row + width - 1):
            texture = textures[unsigned(at)]
            bins = count_in(colours[unsigned(at)] + (texture & _GRADIENTS - 1), histogram, bins)
            bins = count_in(_TEXTURES_AT + texture, histogram, bins)
    return bins


@inlined
def _texture(grey: Int32s, at: int, width: int) -> int:
    """The local binary pattern (which neighbours are at least as bright), and the gradient."""

    def near(down: int, right: int) -> int:
        return grey[unsigned(at + down * width + right)]  # type: ignore[no-any-return]

    change = abs(near(0, 1) - near(0, -1)) + abs(near(1, 0) - near(-1, 0))
    gradient = pattern = 0
    for step in range(_GRADIENTS - 1):
        gradient += change >= 4 << step
    for neighbour in range(9):
        if neighbour != 4:
            pattern = pattern << 1 | (near(neighbour // 3 - 1, neighbour % 3 - 1) >= near(0, 0))
    return pattern * _GRADIENTS + gradient


@kernel
def _count_images(
    images: Images, family: int, mask: int, planes: Int32s, histogram: Histogram, out: Bags
) -> None:
    """The bins of the three families stand in one histogram:

    pixel values           channel * 256 + value
    colour by gradient     _COLOURS_AT + (five bits each of red, green and blue) * 8 + gradient
    texture by gradient    _TEXTURES_AT + local binary pattern * 8 + gradient
    """
    at = end = 0
    for row, size in enumerate(images.sizes):
        bins = _count(images.pixels[at : at + 3 * size], images.widths[row], planes, histogram)
        for index in histogram.used[:bins]:
            own = family + (index >= _COLOURS_AT) + (index >= _TEXTURES_AT)
            out.keys[end] = key_of(own, mix(0, index), mask)
            out.counts[end], histogram.counts[index], end = histogram.counts[index], 0, end + 1
        out.starts[row + 1], at = end, at + 3 * size
