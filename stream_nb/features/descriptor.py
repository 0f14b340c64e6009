"""Image fields: 528 bytes that describe colour, texture and edges, wherever in the image they are.

Most are histograms, stored as 255 * sqrt(share): the square root evens out the variance of counts.
Textbook scoring counts pixels instead: by the same bins of texture, and by colour and gradient.
Texture is by local binary patterns, after Ojala, Pietikäinen and Mäenpää (2002), "Multiresolution
gray-scale and rotation invariant texture classification with local binary patterns".
"""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import key_of, mix
from stream_nb.features.image import SHARED_FROM, Histogram, Images, count_in, grouped
from stream_nb.jit import Bytes, Int16s, Int32s, Ints, inlined, kernel, unsigned
from stream_nb.overlap import in_halves

FAMILIES = ("colour by gradient", "texture by gradient", "descriptor")
COLOURS, TEXTURES, DESCRIPTOR = range(3)
PARTS = {
    "levels of red, green and blue": 3 * 32,
    "hue and saturation": 12 * 12,  # red less green by blue less green, as shares of brightness
    "fine texture": 10 * 8,  # uniform pattern by gradient
    "medium texture": 10 * 8,  # at half the size
    "coarse texture": 10 * 8,
    "spots and corners": 36,  # each pattern, however it is turned
    "straightness of edges": 2 * 6,  # the spectrum of their directions, at two sizes
}
LENGTH = sum(PARTS.values())

_CHROMA_AT, _TEXTURES_AT, _, _, _PATTERNS_AT, _EDGES_AT, _ = np.cumsum([*PARTS.values()]).tolist()
_HISTOGRAMS = np.cumsum([0, 32, 32, 32, 144, 80, 80, 80, 36])  # where each starts
_CHROMA_STEPS = -40, -28, -20, -12, -4, 0, 4, 12, 20, 28, 40  # in 128ths
_SLOPES = 101, 311, 547, 840, 1248, 1916, 3376, 10397  # 1024 tan(a), between 16 directions
_COLOUR_BINS = 16**3 * 8  # four bits each of red, green and blue, by gradient
_DIRECTIONS, _HARMONICS = 16, 6
_COSINES = np.rint(1024 * np.cos(np.arange(_DIRECTIONS) * np.pi / 8)).astype(np.int64)
_RING = (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)

_TURNS = np.array([[(p >> by | p << 8 - by) & 255 for by in range(8)] for p in range(256)])
_UNTURNED = np.unique(_TURNS.min(axis=1), return_inverse=True)[1].astype(np.uint8)
# A pattern with one arc of brighter neighbours is known by its length, and all others are one.
_UNIFORM = np.where(
    np.bitwise_count(_TURNS[:, 0] ^ _TURNS[:, 1]) <= 2, np.bitwise_count(_TURNS[:, 0]), 9
).astype(np.uint8)
# Arithmetic in 32 bits takes twice as many pixels at once.
_narrow = cast(Callable[[int], int], np.int32)


def featurise(
    pixels_of: Callable[[int], Bytes], records: int, family: int, mask: int
) -> tuple[Bags, Int16s]:
    """The bins, and the descriptors as [record, LENGTH], with zeros where there is no image."""
    out = np.zeros((records, LENGTH), np.int16)

    def fill(rows: slice) -> list[Bags]:
        first, counts, parts = rows.start, np.empty(_EDGES_AT + 2 * _DIRECTIONS, np.int64), []
        colours = Histogram(*np.zeros((2, _COLOUR_BINS + 1), np.int32))
        for images in grouped(map(pixels_of, range(rows.start, rows.stop))):
            planes, size = np.empty((4, images.sizes.max()), np.int32), len(images.sizes)
            parts.append(Bags.room(size, (np.minimum(images.sizes, _COLOUR_BINS) + LENGTH).sum()))
            _describe(images, family, mask, planes, counts, colours, parts[-1], out[first:])
            first += size
        return parts

    halves = in_halves(records, fill, records >= SHARED_FROM)
    bags = Bags.stack([each for half in halves for each in half])
    return bags.merged(), out  # with few hash bits, several bins share a key


@inlined
def _count_colours(pixels: Bytes, planes: Int32s, counts: Ints) -> None:
    """Bins are found for the whole image before any is counted, so that those loops vectorise."""
    grey, chromas, colours = planes[0, : len(pixels) // 3], planes[1], planes[3]
    for at in range(len(grey)):
        red, green = _narrow(pixels[unsigned(3 * at)]), _narrow(pixels[unsigned(3 * at + 1)])
        blue = _narrow(pixels[unsigned(3 * at + 2)])
        grey[at], chroma = red + green + blue, 0
        for step in _CHROMA_STEPS:
            edge = _narrow(step * (red + green + blue + 1))
            chroma += 12 * (_narrow(128 * (red - green)) > edge)
            chroma += _narrow(128 * (blue - green)) > edge
        chromas[at], colours[at] = chroma, (red >> 4 << 8 | green >> 4 << 4 | blue >> 4) << 3
    for at in range(len(grey)):
        counts[unsigned(_CHROMA_AT + chromas[at])] += 1
        for channel in range(3):
            counts[unsigned(32 * channel + (pixels[unsigned(3 * at + channel)] >> 3))] += 1


@inlined
def _neighbourhood(grey: Int32s, at: int, width: int, scale: int) -> tuple[int, int]:
    """A pixel's pattern << 8 | direction << 3 | gradient, and the size of its change."""

    def near(down: int, right: int) -> int:
        return grey[unsigned(at + down * width + right)]  # type: ignore[no-any-return]

    across, along = _narrow(near(0, 1) - near(0, -1)), _narrow(near(1, 0) - near(-1, 0))
    change = _narrow(abs(across) + abs(along))
    pattern = gradient = direction = 0
    for bit in range(8):
        pattern |= (near(_RING[bit][0], _RING[bit][1]) >= near(0, 0)) << bit
        direction += _narrow(1024 * abs(along)) > _narrow(_SLOPES[bit] * abs(across))
    for step in range(7):
        gradient += change >= _narrow(4 << step + 2 * scale)
    direction = (-direction if across ^ along < 0 else direction) & _DIRECTIONS - 1
    return pattern << 8 | direction << 3 | gradient, change


@inlined
def _count_textures(planes: Int32s, width: int, height: int, scale: int, counts: Ints) -> None:
    grey, codes, changes = planes[0], planes[1], planes[2]
    for at in range(width + 1, width * (height - 1) - 1):
        codes[unsigned(at)], changes[unsigned(at)] = _neighbourhood(grey, at, width, scale)
    for row in range(1, height - 1):
        for at in range(row * width + 1, row * width + width - 1):
            code = codes[unsigned(at)]
            pattern = unsigned(code >> 8)
            counts[unsigned(_TEXTURES_AT + 80 * scale + 8 * _UNIFORM[pattern] + (code & 7))] += 1
            if scale == 0:
                counts[unsigned(_PATTERNS_AT + _UNTURNED[pattern])] += 1
            if scale < 2:
                direction = _DIRECTIONS * scale + (code >> 3 & _DIRECTIONS - 1)
                counts[unsigned(_EDGES_AT + direction)] += changes[unsigned(at)]


@inlined
def _count_by_gradient(planes: Int32s, width: int, height: int, colours: Histogram) -> int:
    """Returns how many bins are in use."""
    bins = 0
    for row in range(1, height - 1):
        for at in range(row * width + 1, row * width + width - 1):
            bins = count_in(planes[3, unsigned(at)] | planes[1, unsigned(at)] & 7, colours, bins)
    return bins


@inlined
def _halve(grey: Int32s, width: int, height: int) -> None:
    """Sum each square of four, in place."""
    for row in range(height // 2):
        for column in range(width // 2):
            at = 2 * (row * width + column)
            upper, lower = grey[at] + grey[at + 1], grey[at + width] + grey[at + width + 1]
            grey[row * (width // 2) + column] = upper + lower


@inlined
def _summarise(counts: Ints, out: Int16s) -> None:
    """The spectrum's magnitudes do not change when the image is turned."""
    for histogram in range(len(_HISTOGRAMS) - 1):
        first, last = _HISTOGRAMS[histogram], _HISTOGRAMS[histogram + 1]
        total = max(counts[first:last].sum(), 1)
        for at in range(first, last):
            out[at] = int(255 * math.sqrt(counts[at] / total) + 0.5)
    for at in range(2 * _HARMONICS):
        first, harmonic = _EDGES_AT + at // _HARMONICS * _DIRECTIONS, 1 + at % _HARMONICS
        real = imaginary = total = 0
        for direction in range(_DIRECTIONS):
            amount, angle = counts[first + direction], harmonic * direction
            real, total = real + amount * _COSINES[angle % _DIRECTIONS], total + 1024 * amount
            imaginary += amount * _COSINES[(angle + _DIRECTIONS // 4) % _DIRECTIONS]
        size = math.sqrt(float(real) * real + float(imaginary) * imaginary)
        out[_EDGES_AT + at] = int(255 * size / max(total, 1) + 0.5)


@kernel
def _describe(
    images: Images,
    family: int,
    mask: int,
    planes: Int32s,
    counts: Ints,
    colours: Histogram,
    bags: Bags,
    out: Int16s,
) -> None:
    """All is in whole numbers until the last step, so every machine gets the same bytes.

    `planes` hold each pixel's grey, its bins, the size of its change, and its colour.
    """
    at = end = 0
    for row, size in enumerate(images.sizes):
        for place in range(len(counts)):
            counts[place] = 0
        _count_colours(images.pixels[at : at + 3 * size], planes, counts)
        width, height = images.widths[row], size // images.widths[row]
        for scale in range(3):
            _count_textures(planes, width, height, scale, counts)
            if scale == 0:
                for index in colours.used[: _count_by_gradient(planes, width, height, colours)]:
                    bags.keys[end] = key_of(family + COLOURS, mix(0, index), mask)
                    bags.counts[end], colours.counts[index], end = colours.counts[index], 0, end + 1
            _halve(planes[0], width, height)
            width, height = width // 2, height // 2
        _summarise(counts, out[row])
        for place in range(_TEXTURES_AT, _EDGES_AT):
            bags.keys[end], bags.counts[end] = key_of(family + TEXTURES, place, mask), counts[place]
            end += counts[place] > 0
        bags.starts[row + 1], at = end, at + 3 * size
