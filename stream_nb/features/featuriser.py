"""All the fields of a schema, from values to features."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stream_nb.byte_strings import ByteStrings
from stream_nb.features import (
    category,
    characters,
    date,
    descriptor,
    image,
    number,
    pairs,
    spelling,
    text,
    tokens,
    unicode,
    vector,
)
from stream_nb.features.batch import Bags, Features
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import FULL_MASK
from stream_nb.features.pairs import PairLayout
from stream_nb.features.tokens import TokenLists
from stream_nb.jit import Bytes, Flags, Floats, Ints
from stream_nb.settings import FEATURISER_VERSION, Schema

_FAMILIES: dict[str, tuple[str, ...]] = {
    "text": text.FAMILIES,
    "tokens": tokens.FAMILIES,
    "image": descriptor.FAMILIES,
    "vector": vector.FAMILIES,
    "category": category.FAMILIES,
    "date": date.FAMILIES,
    "number": number.FAMILIES,
}
_DESCRIPTOR = descriptor.FAMILIES[descriptor.DESCRIPTOR]


class Family(NamedTuple):
    """Features that share a distribution, such as the bigrams of one text field."""

    column: int  # the field's place in the schema's canonical order; -1 if it is of several
    field: str
    kind: str
    name: str

    @property
    def is_vector(self) -> bool:
        return self.kind == "vector" or self.name == _DESCRIPTOR

    @property
    def is_textbook(self) -> bool:
        """Whether it counts where no weights have been fitted."""
        return self.column >= 0 and self.name not in (number.FAMILIES[number.BIN], _DESCRIPTOR)

    @property
    def evidence(self) -> str:
        """Families with the same one get alike weights, unless the sample shows otherwise."""
        return self.name if self.kind in ("number", "numbers") or self.is_vector else self.kind


class FieldValues(NamedTuple):
    """What a batch of records holds, whatever its format was. Fields are in canonical order."""

    texts: list[ByteStrings]  # UTF-8, for each text field
    tokens: list[TokenLists]
    images: Sequence[Callable[[int], Bytes]]  # each gives a record's pixels, when they are needed
    vectors: list[Floats]  # [record, element]
    categories: ByteStrings | None  # field after field
    dates: list[Floats]  # milliseconds since 1970; NaN where missing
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
            for kind, names in _names(schema).items()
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
        records, vectors = len(values.present), []
        for at, pixels in enumerate(values.images):
            if self.schema.featuriser == 1:
                parts.append(image.featurise(pixels, records, first["image"][at], mask))
            else:
                bags, described = descriptor.featurise(pixels, records, first["image"][at], mask)
                parts.append(bags)
                vectors.append(described)
        vectors += map(vector.featurise, values.vectors)
        if values.categories:
            table = characters.table_of(spelling.for_categories(*versions))
            families = first["category"]
            parts.append(category.featurise(values.categories, table, families, mask, glossary))
        for at, times in enumerate(values.dates):
            parts.append(date.featurise(times, first["date"][at], glossary))
        if first["number"]:
            parts.append(number.featurise(values.numbers, first["number"][0], mask))
        bags = Bags.side_by_side(parts or [Bags.room(records, 0)])
        return Features(bags, values.numbers, values.present, tuple(vectors)), too_long


@functools.lru_cache
def families_of(schema: Schema) -> tuple[tuple[Family, ...], PairLayout | None]:
    """Those of each field, then those of several fields; and how any pairs are laid out."""
    families = [
        Family(column, field.name, field.kind, name)
        for column, field in enumerate(schema.canonical)
        for name in _names(schema)[field.kind]
    ]
    layout = None
    if schema.numbers_together:
        families += [Family(-1, "", "numbers", name) for name in number.TOGETHER]
    if schema.counts_pairs:
        categories, numbers = (
            _families_of_kind(families, "category", "date"),
            len(schema.named("number")),
        )
        layout = PairLayout.of(categories, numbers, len(families), schema.hash_bits)
        families += [Family(-1, "", "pairs", pairs.FAMILY)] * layout.resolutions
    if schema.featuriser > 1 and (layout or schema.named("text") or schema.named("tokens")):
        families.append(Family(-1, "", "correction", "correction"))
    return tuple(families), layout


def _names(schema: Schema) -> dict[str, tuple[str, ...]]:
    return _FAMILIES | {"image": image.FAMILIES} if schema.featuriser == 1 else _FAMILIES


def _families_of_kind(families: Sequence[Family], *kinds: str) -> range:
    own = [at for at, family in enumerate(families) if family.kind in kinds]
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
