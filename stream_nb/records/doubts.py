"""Warnings about input that can be read, but is probably not read as its owner meant."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

_MANY_CLASSES = 20


class Gaps:
    """Finds the fields that no record fills, as when a name is mistyped."""

    def __init__(self, names: Sequence[str]) -> None:
        self.records = 0
        self._names, self._filled = names, np.zeros(len(names), np.bool_)

    def note(self, present: NDArray[np.bool_]) -> None:
        """`present` is [record, field]."""
        self.records += len(present)
        self._filled |= present.any(axis=0)

    def warn(self) -> None:
        empty = [name for name, filled in zip(self._names, self._filled, strict=True) if not filled]
        if empty and self.records:
            log.warning("no record has a value in %s; check the name", ", ".join(map(repr, empty)))


def warn_of_twins(labels: Iterable[str]) -> None:
    """Name the first two classes that differ only in case, spaces, accents' form or a `.0`."""
    seen: dict[str, str] = {}
    for label in sorted(labels):
        folded = unicodedata.normalize("NFKC", label).casefold().strip()
        twin = seen.setdefault(re.sub(r"(?<=\d)\.0+$", "", folded), label)
        if twin != label:
            log.warning("%a and %a look alike, but are counted as two classes", twin, label)
            return


def warn_of_lone_labels(classes: int, records: int) -> None:
    if classes > max(_MANY_CLASSES, 0.8 * records):
        log.warning(
            "%s records have %s different labels. If the wrong column is read as the label, give "
            "--label, or name the columns, as in --columns label,text",
            f"{records:,}", f"{classes:,}",
        )  # fmt: skip
