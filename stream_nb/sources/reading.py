"""What to take from a source."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stream_nb.errors import UsageError
from stream_nb.settings import WAS, WEIGHT, Schema
from stream_nb.sources import extensions

STDIN = "-"


@dataclass(frozen=True)
class SourceOptions:
    schema: Schema
    label: str = "label"
    labeled: bool = True
    keep: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None
    label_from: str | None = None
    encoding: str = "utf-8-sig"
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

    def path_label(self, path: str, default: str | None = None) -> str | None:
        """The label that a path gives to its records, if it gives one.

        >>> reading = SourceOptions(Schema(), label_from="file")
        >>> reading.path_label("words/food.TXT"), reading.path_label("mr/rt-polarity.pos")
        ('food', 'rt-polarity.pos')
        """
        part = self.label_from or default
        if not self.labeled or not part:
            return None
        file = Path(os.path.abspath(path))  # noqa: PTH100 (a link goes by its own name)
        if part == "folder":
            return path_text(file.parent.name)
        return path_text(file.stem if extensions.of(path) in extensions.KNOWN else file.name)

    def image_field(self, source: str) -> str:
        """The one field that the images of a source fill."""
        names = self.schema.named("image")
        if len(names) != 1:
            raise UsageError(
                f"{source} is read as images, which need one --image field, "
                f"but the model has {self.schema}"
            )
        return names[0]


def path_text(path: str) -> str:
    """A path as text that JSON can hold, even if the name on disk is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
