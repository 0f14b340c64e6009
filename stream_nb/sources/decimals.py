"""Numbers written with a decimal comma or in groups of digits."""

import re
from collections.abc import Callable

from stream_nb.errors import InputError

NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")  # loosely, with either mark
_GROUPING = str.maketrans("", "", ",. '’\xa0\u202f")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"([-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’\xa0\u202f]\d{{3}})+))"
        rf"(?:[{mark}](\d+))?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class Decimals:
    """Rewrites one file's numbers with a decimal point.

    `1,234` can be read two ways. The file's other numbers decide, or else it is refused.
    """

    def __init__(self) -> None:
        self._marks: set[str] = set()

    def rewrite(self, columns: dict[str, list[str]], where: Callable[[int], str]) -> None:
        joined = {name: "\0".join(cells) for name, cells in columns.items()}
        if "," not in self._marks and not any("," in text for text in joined.values()):
            return
        only_commas = not any(re.search(r"[. '’\xa0\u202f]", text) for text in joined.values())
        if not (only_commas and self._marks == {","}):
            for cells in columns.values():
                self._marks.update(*map(_shown_marks, set(cells)))
        for name, cells in columns.items():
            if only_commas and self._marks == {","}:
                cells[:] = joined[name].replace(",", ".").split("\0")
                continue
            for index, cell in enumerate(cells):
                if len(self._marks) != 1 and _EITHER.fullmatch(cell):
                    raise InputError(
                        f"{where(index)}: {cell!r} in {name!r} could hold a decimal mark or a "
                        "thousands separator; write numbers as 1234.5"
                    )
                cells[index] = self._rewritten(cell)

    def _rewritten(self, cell: str) -> str:
        for mark in _shown_marks(cell) or self._marks or ".":
            if match := _WRITTEN_WITH[mark].fullmatch(cell):
                whole, fraction, exponent = match.groups("")
                return whole.translate(_GROUPING) + (fraction and f".{fraction}") + exponent
        return cell


def _shown_marks(cell: str) -> list[str]:
    """The decimal mark that this number must have been written with, if it shows one."""
    marks = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(cell)]
    return marks if len(marks) == 1 else []
