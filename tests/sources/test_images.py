import base64
import io
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stream_nb.errors import InputError, StreamNBError, UsageError
from stream_nb.settings import Schema
from stream_nb.sources import holds_images
from tests.sources.helpers import places, records

IMAGE = Schema.of(image="photo")
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 5, 6, 3), dtype=np.uint8)


def encoded(format):
    out = io.BytesIO()
    Image.fromarray(PIXELS[0]).save(out, format)
    return out.getvalue()


def test_a_folder_gives_its_images_unchanged_and_skips_the_rest(saved):
    saved("land/urban/b.JPG", encoded("JPEG"))
    saved("land/forest/a", encoded("PNG"))
    for name in ("LICENSE", "SOURCE.txt", "urban/._b.JPG", ".cache/c.png", "urban/Thumbs.db"):
        saved(f"land/{name}", "not an image")
    Path("land/urban/up").symlink_to("..")
    found = [(r["id"], r["label"], base64.b64decode(r["photo"])) for r in records("land", IMAGE)]
    assert found == [
        ("land/forest/a", "forest", encoded("PNG")),
        ("land/urban/b.JPG", "urban", encoded("JPEG")),
    ]
    assert places("land", IMAGE) == ["land/forest/a", "land/urban/b.JPG"]


def test_one_image_is_a_source(saved):
    name = saved("land/oak.png", encoded("PNG"))
    assert records(name, IMAGE, label_from="file")[0]["label"] == "oak"
    assert set(records(name, IMAGE, labeled=False)[0]) == {"id", "photo"}


def test_other_formats_and_folders_without_images_are_refused(saved):
    saved("land/a.png", encoded("PNG"))
    saved("land/b.bmp", encoded("BMP"))
    with pytest.raises(InputError, match=r"b\.bmp: only PNG and JPEG"):
        records("land", IMAGE)
    saved("words/food.txt", "tea")
    with pytest.raises(InputError, match="words holds no PNG or JPEG"):
        records("words", IMAGE)


def test_images_need_an_image_field(saved):
    with pytest.raises(UsageError, match="--image"):
        records(saved("a.png", encoded("PNG")))


def test_image_sources_are_told_from_the_others(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded("PNG"))
    assert all(map(holds_images, [str(tmp_path), "a.H5", "a.jpeg"]))
    assert not any(map(holds_images, ["-", "a.csv", "a.pos", "sqlite:///a.h5"]))


@pytest.mark.parametrize("stored", [PIXELS, PIXELS[..., 0], PIXELS[..., :1], PIXELS.astype(">i4")])
def test_hdf5_images_keep_every_pixel(h5py, tmp_path, stored):
    path = tmp_path / "land.h5"
    with h5py.File(path, "w") as file:
        file["train/forest"] = stored
    found = records(path, IMAGE)
    assert [(r["id"], r["label"]) for r in found] == [
        (f"train/forest/{n}", "forest") for n in range(3)
    ]
    pixels = [np.asarray(Image.open(io.BytesIO(base64.b64decode(r["photo"])))) for r in found]
    assert np.array_equal(pixels, stored.squeeze())
    assert places(path, IMAGE)[2] == f"{path}, train/forest/2"


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (PIXELS / 255, "from 0 to 255"),
        (PIXELS.astype("u2") * 256, "from 0 to 255"),
        (np.arange(3), "found 3 of int64"),
        (PIXELS.transpose(0, 3, 1, 2), "found 3 x 3 x 5 x 6"),
    ],
)
def test_hdf5_data_that_is_not_image_bytes_is_refused(h5py, tmp_path, stored, message):
    with h5py.File(tmp_path / "land.h5", "w") as file:
        file["forest"] = stored
    with pytest.raises(InputError, match=f"data set 'forest': .*{message}"):
        records(tmp_path / "land.h5", IMAGE)


def test_a_damaged_hdf5_file_and_a_missing_library_are_named(h5py, saved, monkeypatch):
    with pytest.raises(InputError, match=r"cannot read land\.h5"):
        records(saved("land.h5", "not HDF5"), IMAGE)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(StreamNBError, match="'hdf5' extra"):
        records("land.h5", IMAGE)
