"""What to take from a source: which columns, and what its path says of format and label."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stream_nb.errors import InputError, UsageError
from stream_nb.settings import WAS, WEIGHT, Schema
from stream_nb.sources.streams import DEFAULT_ENCODING, unpacked_path

_EXTENSIONS = {
    "lines": ".txt .text",
    "json": ".jsonl .ndjson .jsonlines .json",
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "image": ".png .jpg .jpeg .jpe .jfif",
    "other image": ".apng .avif .bmp .dds .dib .gif .heic .heif .ico .j2k .jp2 .jxl .pbm .pcx "
    ".pgm .pnm .ppm .psd .qoi .tga .tif .tiff .webp",
    "spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .parq .pq",
    "archive": ".tar .tgz .7z .rar .gz .bz2 .xz .zst .zip",
    "sqlite": ".db .sqlite .sqlite3",
}
_FORMATS = {suffix: name for name, suffixes in _EXTENSIONS.items() for suffix in suffixes.split()}


@dataclass(frozen=True)
class SourceOptions:
    schema: Schema
    label: str = "label"
    labeled: bool = True
    keep: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None
    label_from: str | None = None
    encoding: str = DEFAULT_ENCODING
    query: str | None = None

    def __post_init__(self) -> None:
        if self.label_from not in (None, "file", "folder"):
            raise UsageError(f"--label-from must be file or folder, not {self.label_from!r}")
        try:
            "a".encode(self.encoding)
        except LookupError, ValueError:
            raise UsageError(
                f"unknown --encoding {self.encoding!r}: try utf-8, gbk, latin-1 or utf-16"
            ) from None

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns that a source must have."""
        if self.labeled and not self.label_from:
            return (*self.schema.names, self.label)
        return self.schema.names

    @cached_property
    def optional(self) -> tuple[str, ...]:
        """The columns that are carried along where a source has them."""
        taken = (*self.schema.names, self.label) if self.labeled else self.schema.names
        names = dict.fromkeys(("id", WEIGHT, WAS, *self.keep))
        return tuple(name for name in names if name not in taken)

    def missing_from(self, header: Sequence[str]) -> list[str]:
        """The required columns that a header lacks."""
        names = set(map(fold, header))
        return [name for name in self.required if fold(name) not in names]

    def given_columns(self) -> tuple[str, ...]:
        """The names from --columns, if any, which must cover the required columns."""
        if self.columns and (missing := self.missing_from(self.columns)):
            raise UsageError(f"--columns names {listed(self.columns)} but not {listed(missing)}")
        return self.columns or ()

    def positions(
        self, header: Sequence[str], where: str, roots: Mapping[str, str] | None = None
    ) -> dict[str, int]:
        """The position of each column to read. An exact name wins over a folded one.

        `roots` gives, for a name that is a path, the column that holds it.
        """
        roots = roots or {}
        required = [roots.get(name, name) for name in self.required]
        optional = [roots.get(name, name) for name in self.optional]
        if missing := [name for name in self.missing_from(header) if roots.get(name, name) == name]:
            if any("," in name for name in missing):
                fix = "a field option takes one name, so repeat it, as in --category a --category b"
            elif not self.labeled and len(missing) < len(self.required):
                fix = "each field needs a column, even an empty one; --columns can rename them"
            else:
                fix = "choose with --label and field options such as --text, or give --columns"
            raise InputError(f"{where}: no column {listed(missing)} among {listed(header)}; {fix}")
        exact, folded = dict[str, list[int]](), dict[str, list[int]]()
        for position, name in enumerate(header):
            exact.setdefault(name.strip(), []).append(position)
            if name.strip() not in required:
                folded.setdefault(fold(name), []).append(position)
        positions = {}
        for name in (*required, *optional):
            if matches := exact.get(name) or folded.get(fold(name), []):
                positions[name] = matches[0]
            if name in required and len(matches) != 1:
                raise InputError(f"{where}: {len(matches)} columns are named {name!r}; rename one")
        return positions

    def only_field(self, kinds: Sequence[str], source: str, held: str) -> str:
        """The one field that a source of images or documents, say, can fill."""
        names = [name for name, kind in self.schema.fields if kind in kinds]
        if len(names) != 1:
            raise UsageError(
                f"{source} is read as {held}, which need one --{kinds[0]} field, "
                f"but the model has {self.schema}"
            )
        return names[0]

    def path_label(self, path: str | Path, default: str | None = None) -> str | None:
        """The label that a path gives to its records, if it gives one.

        >>> options = SourceOptions(Schema(), label_from="file")
        >>> options.path_label("words/food.TXT"), options.path_label("mr/rt-polarity.pos")
        ('food', 'rt-polarity.pos')
        """
        part = self.label_from or default
        if not self.labeled or not part:
            return None
        file = Path(os.path.abspath(path))  # noqa: PTH100 (a link goes by its own name)
        if part == "folder":
            return path_text(file.parent.name)
        file = unpacked_path(file)
        return path_text(file.stem if file_format(file) else file.name)


def file_format(path: str | Path) -> str | None:
    """The format that a file's extension stands for, if it is a known one."""
    return _FORMATS.get(Path(path).suffix.lower())


def path_text(path: str) -> str:
    """A path as text that JSON can hold, even if the name on disk is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def fold(name: str) -> str:
    """A column's name without the differences that people do not mean.

    >>> fold(" Cap Shape ") == fold("cap-shape") == fold("cap_shape")
    True
    """
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def listed(names: Iterable[str]) -> str:
    """Names for a message: quoted, so that control characters stay inert, and cut short."""
    quoted = [repr(name.strip()[:40]) for name in names if name.strip()]
    return ", ".join(quoted[:40]) + (f" and {len(quoted) - 40} more" if len(quoted) > 40 else "")
