"""Unicode at a fixed version, so that counts do not depend on the Python that counts them.

Properties come from unicode.txt. Normalisation and case folding come from libraries with a later
version, which is safe for the characters that the fixed version assigns: Unicode's stability
policies forbid any change to their results. All other characters are left as they are, which is
what the fixed version does with them.
"""

import bisect
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import unicodedata2

VERSIONS = ("14.0.0", "15.0.0", "15.1.0", "16.0.0", "17.0.0")

normalize: Callable[[str, str], str] = unicodedata2.normalize
combining_class: Callable[[str], int] = unicodedata2.combining
digit_value: Callable[[str], int] = unicodedata2.decimal


class CodePoints:
    """A set of characters, written as in unicode.txt.

    >>> "".join(CodePoints("61-63 7A"))
    'abcz'
    """

    def __init__(self, text: str) -> None:
        bounds = (word.split("-") for word in text.split())
        self._ranges = sorted((int(pair[0], 16), int(pair[-1], 16)) for pair in bounds)
        self._edges = [edge for first, last in self._ranges for edge in (first, last + 1)]

    def __contains__(self, char: str) -> bool:
        return bisect.bisect_right(self._edges, ord(char)) % 2 == 1

    def __iter__(self) -> Iterator[str]:
        return (chr(code) for first, last in self._ranges for code in range(first, last + 1))

    @functools.cached_property
    def runs(self) -> re.Pattern[str]:
        """Matches a run of these characters."""
        ranges = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in self._ranges)
        return re.compile(f"[{ranges}]+")


@functools.cache
def having(*names: str) -> CodePoints:
    """The characters with any of these properties of unicode.txt, which must not overlap."""
    return CodePoints(" ".join(_paragraphs()[name] for name in names))


def assigned(version: str, *others: str) -> CodePoints:
    """The characters of a version, and those with the `others` among the properties."""
    earlier = VERSIONS[: VERSIONS.index(version) + 1]
    return having(*(f"added by {each}" for each in earlier), *others)


def late_case_folding(version: str) -> dict[str, str]:
    """What `str.casefold` lacks of a version, on the oldest Python that stream-nb runs on."""
    pairs = (word.split(">") for word in _paragraphs()["case folding"].split())
    folding = {chr(int(upper, 16)): chr(int(lower, 16)) for upper, lower in pairs}
    return {upper: lower for upper, lower in folding.items() if upper in assigned(version)}


@functools.cache
def _paragraphs() -> dict[str, str]:
    text = Path(__file__).with_suffix(".txt").read_text("ascii")
    return dict(paragraph.split("\n", 1) for paragraph in text.split("\n\n")[1:])
