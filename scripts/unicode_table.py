# /// script
# requires-python = ">=3.15"
# dependencies = ["regex"]
# ///
"""Write stream_nb/features/unicode.txt.

    uv run scripts/unicode_table.py python3.11 python3.12 python3.13 python3.14 python3.15

The Pythons, oldest first, say what each version of Unicode assigns. The last must have the version
of the Python that runs this. The `regex` package supplies the properties that Python lacks.
"""

import itertools
import subprocess
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import regex

TABLE = Path(__file__).parent.parent / "stream_nb/features/unicode.txt"
HEADER = """\
# Written by scripts/unicode_table.py. Counts depend on these lines: add to them, and change none.
# Derived from the Unicode Character Database. Copyright (c) Unicode, Inc., under the Unicode
# License v3: https://www.unicode.org/license.txt
# A paragraph is a name, then code points and inclusive ranges, in hexadecimal."""

_ABJAD = r"[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Samaritan}\p{sc=Mandaic}]"
# The classes of UAX #14 in which a line may break with no space: ideographs, kana, Hangul, and the
# scripts of Southeast Asia.
_LINE_BREAKS = ("ID", "CJ", "NS", "H2", "H3", "JL", "JV", "JT", "SA", "AK", "AP", "AS")
_BREAKS_ANYWHERE = "".join(rf"\p{{Line_Break={name}}}" for name in _LINE_BREAKS)
PATTERNS = {
    "default ignorable": r"\p{Default_Ignorable_Code_Point}",
    "unspaced": rf"[[\p{{Ideographic}}{_BREAKS_ANYWHERE}]&&[\p{{L}}\p{{N}}]]",
    "abjad letter": rf"[{_ABJAD}&&\p{{Lo}}]",
    # Arabic shares its vowel marks with Syriac, so their own script is Inherited.
    "abjad mark": rf"[[{_ABJAD}\p{{scx=Arabic}}]&&[\p{{Mn}}[\p{{Lm}}&&\p{{Diacritic}}]]]",
    "cantillation mark": r"\p{Indic_Syllabic_Category=Cantillation_Mark}",
    "stretching": r"[\p{Extender}&&\p{Joining_Type=Join_Causing}]",
    "soft dotted": r"\p{Soft_Dotted}",
    "Greek letter": r"[\p{sc=Greek}&&\p{L}]",
    "composes backward": r"\p{NFC_Quick_Check=Maybe}",
    "decimal digit": r"\p{Nd}",
}
_LIST_ASSIGNED = """
import unicodedata
print(unicodedata.unidata_version)
print(*(code for code in range(0x110000) if unicodedata.category(chr(code)) != "Cn"))
"""


def paragraphs(pythons: list[str]) -> Iterator[tuple[str, Iterable[str]]]:
    assigned: set[str] = set()
    for python in pythons:
        version, *codes = subprocess.check_output([python, "-c", _LIST_ASSIGNED], text=True).split()
        added = {chr(int(code)) for code in codes} - assigned
        assigned |= added
        yield f"added by {version}", ranges(added)
    if version != unicodedata.unidata_version:
        sys.exit(f"run this with a Python that has Unicode {version}")

    # The oldest Python that stream-nb runs on has the case folding of every earlier version.
    cased = sorted(char for char in added if char.casefold() != char)
    yield "case folding", (f"{ord(char):X}>{ord(char.casefold()):X}" for char in cased)

    def where(test: Callable[[str], object]) -> Iterator[str]:
        return ranges(filter(test, assigned))

    yield "space", where(lambda char: char.isspace() or unicodedata.category(char) == "Cc")
    yield "format", where(lambda char: unicodedata.category(char) == "Cf")
    yield "mark", where(lambda char: unicodedata.category(char)[0] == "M")
    yield "letter or number", where(lambda char: unicodedata.category(char)[0] in "LN")
    yield "composes forward", ranges(composing_forward(assigned))
    for name, pattern in PATTERNS.items():
        yield name, where(regex.compile(pattern, regex.V1).match)
    # Unicode sets these aside, so that a program ignores characters that are newer than it is.
    ignorable = regex.findall(PATTERNS["default ignorable"], "".join(map(chr, range(0x110000))))
    yield "reserved ignorable", ranges(set(ignorable) - assigned)


def composing_forward(chars: Iterable[str]) -> Iterator[str]:
    """The first character of each pair that NFC composes."""
    for char in chars:
        parts = unicodedata.normalize("NFD", char)
        if len(parts) > 1 and unicodedata.is_normalized("NFC", char):
            yield unicodedata.normalize("NFC", parts[:-1])[0]


def ranges(chars: Iterable[str]) -> Iterator[str]:
    numbered = enumerate(sorted(set(map(ord, chars))))
    for _, run in itertools.groupby(numbered, lambda pair: pair[1] - pair[0]):
        codes = [code for _, code in run]
        yield f"{codes[0]:X}" if len(codes) == 1 else f"{codes[0]:X}-{codes[-1]:X}"


if __name__ == "__main__":
    filled = [
        f"{name}\n{textwrap.fill(' '.join(words), 100, break_on_hyphens=False)}"
        for name, words in paragraphs(sys.argv[1:])
    ]
    TABLE.write_text("\n\n".join([HEADER, *filled]) + "\n")
