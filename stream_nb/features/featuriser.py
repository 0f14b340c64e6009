"""All the fields of a schema, from cells to features."""

from typing import NamedTuple

import numpy as np

from stream_nb.features import category, image, number, problems, text, tokens
from stream_nb.features.batch import Bags, Features, Glossary
from stream_nb.features.cells import Columns
from stream_nb.features.hashing import FULL_MASK
from stream_nb.jit import Flags, Int32s, kernel
from stream_nb.settings import Schema

_FAMILIES = {
    "text": text.FAMILIES,
    "tokens": tokens.FAMILIES,
    "image": image.FAMILIES,
    "category": category.FAMILIES,
    "number": number.FAMILIES,
}
_BY_COLUMN = {"text": text.featurise, "tokens": tokens.featurise, "image": image.featurise}


class Family(NamedTuple):
    """Features that share a distribution."""

    column: int
    field: str
    kind: str
    name: str


class Featuriser:
    """Takes cells whose first columns are the schema's fields in canonical order."""

    def __init__(self, schema: Schema) -> None:
        self.fields = schema.canonical
        self.families = tuple(
            Family(column, field.name, field.kind, name)
            for column, field in enumerate(self.fields)
            for name in _FAMILIES[field.kind]
        )
        self._mask = (1 << schema.hash_bits) - 1 if schema.hash_bits else FULL_MASK
        self._first = {f.column: at for at, f in reversed(list(enumerate(self.families)))}
        numbers_at = len(self.fields) - len(schema.named("number"))
        self._numbers = range(numbers_at, len(self.fields))
        self._categories = range(numbers_at - len(schema.named("category")), numbers_at)

    def __call__(self, cells: Columns, glossary: Glossary | None = None) -> Features:
        """Featurise every record, marking in `cells.problems` those that cannot be."""
        present = np.empty((len(cells.problems), len(self.fields)), np.bool_)
        _mark_present(cells.spans, cells.problems, present)
        parts = [
            _BY_COLUMN[field.kind](cells, column, self._first[column], self._mask, glossary)
            for column, field in enumerate(self.fields[: self._categories.start])
        ]
        if self._categories:
            family = self._first[self._categories.start]
            parts.append(category.featurise(cells, self._categories, family, self._mask, glossary))
        numbers = np.empty((len(present), 0))
        if self._numbers:
            numbers = number.parse(cells, self._numbers)
            present[:, self._numbers.start :] = ~np.isnan(numbers)
            parts.append(number.featurise(numbers, self._first[self._numbers.start], self._mask))
        return Features(Bags.side_by_side(parts), numbers, present)


@kernel
def _mark_present(spans: Int32s, found: Int32s, present: Flags) -> None:
    """An empty value adds no evidence, but shows that the record is meant for this model."""
    for row in range(len(present)):
        named = False
        for column in range(present.shape[1]):
            named |= spans[column, row, 0] != 0
            present[row, column] = spans[column, row, 2] > spans[column, row, 1]
        if not named and not found[row]:
            found[row] = problems.NO_FIELDS
