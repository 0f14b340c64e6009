"""Image fields, against the same histograms worked out in numpy."""

from collections import Counter

import numpy as np
import pytest

from stream_nb.features import image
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
def test_each_image_gives_its_own_three_histograms(group_bytes, monkeypatch):
    monkeypatch.setattr(image, "_GROUP_BYTES", group_bytes)
    rng = np.random.default_rng(0)
    images = [rng.integers(0, most, (*shape, 3)) for most in (1, 12, 256) for shape in SHAPES]
    records = [{"image": each, "label": "a"} for pixels in images for each in (png(pixels), "")]
    starts, keys, counts = features_of(Model(SCHEMAS["image"]), records).bags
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
