"""Folders in which each file is a record: PNG and JPEG images, or documents."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from stream_nb import limits
from stream_nb.errors import InputError
from stream_nb.sources.images import is_image, read_image
from stream_nb.sources.options import SourceOptions, file_format, path_text
from stream_nb.sources.rows import Rows, gathered
from stream_nb.sources.streams import TextStream, too_large, unpacked_path

log = logging.getLogger(__name__)

_SYSTEM_FILES = {"Thumbs.db", "desktop.ini"}


def holds_images(folder: Path) -> bool:
    """Whether there are images, and no more other files than images in the subfolders.

    A file that is named after an image, such as its annotation, counts as neither.
    """
    images, others = Counter[str](), Counter[str]()
    for path in _walk(folder):
        stem = path.name.partition(".")[0]
        if file_format(path) == "other image" or is_image(path):
            images[stem] += 1
        elif path.parent != folder:
            others[stem] += 1
    documents = sum(count for stem, count in others.items() if stem not in images)
    return bool(images) and documents <= images.total()


def read_images(source: str, options: SourceOptions) -> Iterator[Rows]:
    """One file, or a folder. The bytes go on as they are, which JSON holds as base64."""
    # Counting first also refuses an image of another format before any record is used.
    if not (total := sum(map(is_image, _walk(Path(source))))):
        raise InputError(f"{source} holds no PNG or JPEG images")
    images = (
        (path_text(str(path)), read_image(path), options.path_label(path, "folder"))
        for path in filter(is_image, _walk(Path(source)))
    )
    return gathered(images, options.only_field(["image"], source, "images"), options, "", total)


def read_documents(source: str, options: SourceOptions) -> Iterator[Rows]:
    field, folder = options.only_field(["text", "tokens"], source, "documents"), Path(source)
    # Beside the classes' folders stand files such as README, which belong to no class.
    by_folder = options.labeled and options.label_from != "file"
    skip_top = by_folder and any(path.parent != folder for path in _walk(folder))

    def is_document(path: Path) -> bool:
        return not (skip_top and path.parent == folder) and _is_document(path)

    total, skipped, example = 0, 0, None
    for path in _walk(folder):
        if is_document(path):
            total += 1
        else:
            skipped, example = skipped + 1, example or path
    if not total and holds_images(folder):
        return read_images(source, options)  # which asks for an --image field
    if skipped:
        log.warning(
            "skipped %d file(s) that are images or in no class's folder, such as %r",
            skipped,
            str(example),
        )
    documents = (
        (path_text(str(path)), _read_document(path, options), options.path_label(path, "folder"))
        for path in filter(is_document, _walk(folder))
    )
    return gathered(documents, field, options, "", total)


def _walk(path: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Files that are not hidden, in name order. Links are followed, except back to a parent."""
    if not path.is_dir():
        yield path
    elif (folder := path.resolve()) not in parents:
        for name in sorted(entry.name for entry in path.iterdir()):
            if not name.startswith(".") and name not in _SYSTEM_FILES:
                yield from _walk(path / name, (*parents, folder))


def _is_document(path: Path) -> bool:
    format = file_format(unpacked_path(path))
    if format in ("image", "other image"):
        return False
    if format not in (None, "lines"):
        raise InputError(
            f"{path}: in a folder each file is one document, and this one holds many records; "
            "name such files one by one, as in FOLDER/*"
        )
    return True


def _read_document(path: Path, options: SourceOptions) -> str:
    text = ""
    for piece in TextStream(str(path), options.encoding):
        text += piece
        if len(text) > limits.RECORD_BYTES:
            raise too_large(str(path))
    return text.strip()
