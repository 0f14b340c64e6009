"""All the fields of a schema, from values to features."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stream_nb.byte_strings import ByteStrings
from stream_nb.features import (
    category,
    characters,
    image,
    number,
    pairs,
    spelling,
    text,
    tokens,
    unicode,
)
from stream_nb.features.batch import Bags, Features
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import FULL_MASK
from stream_nb.features.pairs import PairLayout
from stream_nb.features.tokens import TokenLists
from stream_nb.jit import Bytes, Flags, Floats, Ints
from stream_nb.settings import FEATURISER_VERSION, Schema

_FAMILIES = {
    "text": text.FAMILIES,
    "tokens": tokens.FAMILIES,
    "image": image.FAMILIES,
    "category": category.FAMILIES,
    "number": number.FAMILIES,
}


class Family(NamedTuple):
    """Features that share a distribution, such as the bigrams of one text field."""

    column: int  # the field's place in the schema's canonical order; -1 if it is of several
    field: str
    kind: str
    name: str


class FieldValues(NamedTuple):
    """What a batch of records holds, whatever its format was. Fields are in canonical order."""

    texts: list[ByteStrings]  # UTF-8, for each text field
    tokens: list[TokenLists]
    images: Sequence[Callable[[int], Bytes]]  # each gives a record's pixels, when they are needed
    categories: ByteStrings | None  # field after field
    numbers: Floats  # [record, number field]; NaN where missing
    present: Flags  # [record, field]


class Featuriser:
    def __init__(self, schema: Schema) -> None:
        _check_versions(schema)
        self.schema, self.fields = schema, schema.canonical
        self.families, self.pairs = families_of(schema)
        self._mask = (1 << schema.hash_bits) - 1 if schema.hash_bits else FULL_MASK
        self._first_families = {
            kind: _families_of_kind(self.families, kind)[:: len(names)]
            for kind, names in _FAMILIES.items()
        }

    def __call__(
        self, values: FieldValues, glossary: Glossary | None = None
    ) -> tuple[Features, list[Ints]]:
        """The features, and for each text field the records in which it is too long to have any."""
        first, mask, parts, too_long = self._first_families, self._mask, [], []
        versions = self.schema.featuriser, self.schema.unicode
        for at, texts in enumerate(values.texts):
            table = characters.table_of(spelling.for_text(*versions))
            bags, rows = text.featurise(texts, table, first["text"][at], mask, glossary)
            parts.append(bags)
            too_long.append(rows)
        for at, lists in enumerate(values.tokens):
            parts.append(tokens.featurise(lists, first["tokens"][at], mask, glossary))
        for at, pixels in enumerate(values.images):
            parts.append(image.featurise(pixels, len(values.present), first["image"][at], mask))
        if values.categories:
            table = characters.table_of(spelling.for_categories(*versions))
            families = first["category"]
            parts.append(category.featurise(values.categories, table, families, mask, glossary))
        if first["number"]:
            parts.append(number.featurise(values.numbers, first["number"][0], mask))
        return Features(Bags.side_by_side(parts), values.numbers, values.present), too_long


@functools.lru_cache
def families_of(schema: Schema) -> tuple[tuple[Family, ...], PairLayout | None]:
    """Those of each field, then those of several fields; and how any pairs are laid out."""
    families = [
        Family(column, field.name, field.kind, name)
        for column, field in enumerate(schema.canonical)
        for name in _FAMILIES[field.kind]
    ]
    layout = None
    if schema.numbers_together:
        families += [Family(-1, "", "numbers", name) for name in number.TOGETHER]
    if schema.counts_pairs:
        categories, numbers = _families_of_kind(families, "category"), len(schema.named("number"))
        layout = PairLayout.of(categories, numbers, len(families), schema.hash_bits)
        families += [Family(-1, "", "pairs", pairs.FAMILY)] * layout.resolutions
    return tuple(families), layout


def _families_of_kind(families: Sequence[Family], kind: str) -> range:
    own = [at for at, family in enumerate(families) if family.kind == kind]
    return range(own[0], own[-1] + 1) if own else range(0)


def _check_versions(schema: Schema) -> None:
    if not 1 <= schema.featuriser <= FEATURISER_VERSION:
        raise ValueError(
            f"the model was made with featuriser {schema.featuriser}, and this release has only "
            f"those up to {FEATURISER_VERSION}: upgrade stream-nb"
        )
    if schema.unicode not in unicode.VERSIONS:
        raise ValueError(
            f"the model was made with Unicode {schema.unicode}, and this release has only "
            f"{', '.join(unicode.VERSIONS)}: upgrade stream-nb, or train the model again"
        )
