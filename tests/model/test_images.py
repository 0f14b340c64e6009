"""Image fields, against the same features worked out in numpy."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.features import descriptor, image
from stream_nb.features.hashing import HASH_BITS
from stream_nb.model.model import Model
from tests.model.helpers import SCHEMAS, features_of, png

SHAPES = [(1, 1), (1, 9), (9, 1), (2, 2), (3, 3), (2, 40), (3, 70), (70, 3), (33, 21)]


def histograms(pixels):
    values = Counter((at, value) for at in range(3) for value in pixels[..., at].flat)
    grey, colours, textures = pixels.sum(axis=2), Counter(), Counter()
    for y, x in np.ndindex(*np.maximum(np.subtract(grey.shape, 2), 0)):
        near = grey[y : y + 3, x : x + 3]
        slope = abs(near[1, 2] - near[1, 0]) + abs(near[2, 1] - near[0, 1])
        gradient = np.digitize(slope, [4, 8, 16, 32, 64, 128, 256])
        colours[*pixels[y + 1, x + 1] // 8, gradient] += 1
        textures[*(near >= near[1, 1]).flat, gradient] += 1
    return values, colours, textures


@pytest.mark.parametrize("group_bytes", [1, 500, 1 << 20])
def test_in_featuriser_1_each_image_gives_its_own_three_histograms(group_bytes, monkeypatch):
    monkeypatch.setattr(image, "_GROUP_BYTES", group_bytes)
    rng = np.random.default_rng(0)
    images = [rng.integers(0, most, (*shape, 3)) for most in (1, 12, 256) for shape in SHAPES]
    records = [{"image": each, "label": "a"} for pixels in images for each in (png(pixels), "")]
    starts, keys, counts = features_of(Model(replace(SCHEMAS["image"], featuriser=1)), records).bags
    assert (starts[1::2] == starts[2::2]).all()  # the gaps have no features
    for family in range(3):
        # Keys are hashes, so a bin is known by its count in each image.
        found, wanted = {}, {}
        for row, pixels in enumerate(images):
            for at in range(starts[2 * row], starts[2 * row + 1]):
                if keys[at] >> HASH_BITS == family + 1:
                    found.setdefault(keys[at], []).append((row, counts[at]))
            for name, count in histograms(pixels)[family].items():
                wanted.setdefault(name, []).append((row, count))
        assert sorted(found.values()) == sorted(wanted.values())


def described(pixels):
    def roots(bins, size):
        return 255 * np.sqrt(np.bincount(bins.ravel(), minlength=size) / max(bins.size, 1))

    grey, textures, spectra = pixels.sum(axis=2), [], []
    shares = 128 * (pixels - pixels[..., 1:2]) / (grey[..., None] + 1)
    chroma = np.searchsorted([-40, -28, -20, -12, -4, 0, 4, 12, 20, 28, 40], shares)
    colours = [roots(pixels[..., at] // 8, 32) for at in range(3)]
    colours.append(roots(12 * chroma[..., 0] + chroma[..., 2], 144))
    turned = [min(int(f"{p:08b}{p:08b}"[by : by + 8], 2) for by in range(8)) for p in range(256)]
    for scale in range(3):
        (height, width), near = grey.shape, np.zeros((0, 9), int)
        if min(height, width) >= 3:
            near = np.lib.stride_tricks.sliding_window_view(grey, (3, 3)).reshape(-1, 9)
        ring = near[:, [0, 1, 2, 5, 8, 7, 6, 3]] >= near[:, [4]]
        is_uniform = (ring != np.roll(ring, 1, axis=1)).sum(axis=1) <= 2
        across, along = near[:, 5] - near[:, 3], near[:, 7] - near[:, 1]
        change = abs(across) + abs(along)
        gradient = np.digitize(change / 4**scale, [4, 8, 16, 32, 64, 128, 256])
        textures.append(roots(8 * np.where(is_uniform, ring.sum(axis=1), 9) + gradient, 80))
        if scale == 0:
            patterns = roots(
                np.unique(turned, return_inverse=True)[1][ring @ 2 ** np.arange(8)], 36
            )
        directions = np.rint(np.arctan2(along, across) / np.pi * 16).astype(int) % 16
        spectrum = abs(np.fft.rfft(np.bincount(directions, change, 16)))
        spectra.append(255 * spectrum[1:7] / max(spectrum[0], 1))
        even = grey[: height // 2 * 2, : width // 2 * 2]
        grey = even.reshape(height // 2, 2, width // 2, 2).sum(axis=(1, 3))
    return np.concatenate([*colours, *textures, patterns, *spectra[:2]])


def descriptors(images):
    records = [{"image": each, "label": "a"} for pixels in images for each in (png(pixels), "")]
    (vectors,) = features_of(Model(SCHEMAS["image"]), records).vectors
    assert not vectors[1::2].any()
    return vectors[::2]


@pytest.mark.parametrize("group_bytes", [1, 500, 1 << 20])
def test_each_image_gives_its_own_descriptor(group_bytes, monkeypatch):
    monkeypatch.setattr(image, "_GROUP_BYTES", group_bytes)
    rng = np.random.default_rng(0)
    images = [rng.integers(0, most, (*shape, 3)) for most in (1, 12, 256) for shape in SHAPES]
    errors = np.abs(descriptors(images) - list(map(described, images)))
    assert errors[:, :-12].max() <= 0.5
    assert errors.max() <= 1.5  # slopes and cosines are rounded


def test_colours_and_textures_are_counted_in_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (16, 24, 3))
    record = {"image": png(pixels), "label": "a"}
    _, keys, counts = features_of(Model(SCHEMAS["image"]), [record]).bags
    is_colour, coarser = keys >> HASH_BITS == 1, Counter()
    for (*colour, gradient), count in histograms(pixels)[1].items():
        coarser[*np.floor_divide(colour, 2), gradient] += count
    assert sorted(counts[is_colour]) == sorted(coarser.values())
    assert counts[~is_colour].sum() == 2 * 14 * 22 + 6 * 10 + 2 * 4
    assert (keys[~is_colour] & 0xFFFF == 240 + np.flatnonzero(described(pixels)[240:-12])).all()


def test_an_image_is_described_alike_however_it_is_turned():
    pixels = np.random.default_rng(0).integers(0, 256, (16, 24, 3))
    upright, *turned = descriptors([np.rot90(pixels, turns) for turns in range(4)])
    assert (turned == upright).all()


def test_an_explanation_names_the_part_of_an_image_that_tells():
    def picture(is_red):
        """The counted colours are too coarse to tell the two apart."""
        return rng.integers(96, 104, (16, 16, 3)) + np.array([8 * is_red, 0, 0])

    rng, model, labels = np.random.default_rng(0), NaiveBayes(image="photo"), [True, False] * 40
    model.learn_many(map(picture, labels), labels)
    explanation = model.explain(picture(True))
    parts = [each for each in explanation["contributions"] if each["family"] == "descriptor"]
    assert explanation["label"] is True
    assert {each["feature"] for each in parts} == set(descriptor.PARTS)
    assert parts[0]["feature"] in ("levels of red, green and blue", "hue and saturation")
