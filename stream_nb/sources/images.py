"""A PNG or JPEG file, or a folder of them. The bytes go on as they are."""

from collections.abc import Iterator
from pathlib import Path

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources import extensions
from stream_nb.sources.reading import SourceOptions, path_text
from stream_nb.sources.rows import Rows, gathered, too_large

_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")


def read(source: str, reading: SourceOptions) -> Iterator[Rows]:
    # Counting first also refuses an image of another format before any record is used.
    total = sum(1 for _ in _find(Path(source)))
    if not total:
        raise InputError(
            f"{source} holds no PNG or JPEG images; to read other files in it, name them"
        )
    field = reading.image_field(source)
    records = (_record(path, field, reading) for path in _find(Path(source)))
    return gathered(records, "", total)


def image_record(
    image: bytes, name: str, label: str | None, field: str, reading: SourceOptions
) -> tuple[str, object]:
    """An image's place and its record. JSON holds the bytes as base64."""
    record = {"id": name, field: image}
    return name, record if label is None else {**record, reading.label: label}


def _record(path: Path, field: str, reading: SourceOptions) -> tuple[str, object]:
    size = path.stat().st_size
    if not size:
        raise InputError(f"{path}: the file is empty")
    if size > limits.RECORD_BYTES:
        raise too_large(str(path))
    label = reading.path_label(str(path), default="folder")
    return image_record(path.read_bytes(), path_text(str(path)), label, field, reading)


def _find(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Images in name order. Links are followed, except back to a folder above."""
    if not path.is_dir():
        if _is_image(path):
            yield path
    elif (folder := path.resolve()) not in above:
        for name in sorted(entry.name for entry in path.iterdir()):
            if not name.startswith("."):
                yield from _find(path / name, (*above, folder))


def _is_image(path: Path) -> bool:
    extension = path.suffix.lower()
    if extension in extensions.PNG_OR_JPEG:
        return True
    if path.is_file():
        with path.open("rb") as file:
            if file.read(8).startswith(_SIGNATURES):
                return True
    if extension in extensions.IMAGES:
        raise InputError(f"{path}: only PNG and JPEG images are read; convert it or move it away")
    return False
