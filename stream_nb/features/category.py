"""Category fields: the value is the feature, in a family of its own for each field."""

from stream_nb.features import problems
from stream_nb.features.batch import Bags, Glossary
from stream_nb.features.cells import NESTED, Columns
from stream_nb.features.hashing import hash_bytes, key_of
from stream_nb.jit import Bytes, Int32s, Ints, kernel

FAMILIES = ("value",)


def featurise(
    cells: Columns, columns: range, family: int, mask: int, glossary: Glossary | None
) -> Bags:
    records = len(cells.problems)
    bags = Bags.room(records, records * len(columns))
    _featurise(*cells, columns.start, columns.stop, family, mask, *bags)
    bags = bags.trimmed()
    if glossary is not None:
        spans = cells.spans[columns.start : columns.stop].swapaxes(0, 1).reshape(-1, 3).tolist()
        values = [cells.data[start:end].tobytes().decode() for _, start, end in spans]
        glossary.update(zip(bags.keys.tolist(), filter(None, values), strict=True))
    return bags


@kernel
def _featurise(
    data: Bytes, spans: Int32s, found: Int32s, first: int, last: int, family: int, mask: int,
    starts: Ints, keys: Ints, counts: Int32s,
) -> None:  # fmt: skip
    end = 0
    for row in range(len(found)):
        for column in range(first, last):
            kind, left, right = spans[column, row]
            if kind == NESTED and not found[row]:
                found[row] = problems.NOT_SCALAR | column << 8
            if right > left:
                keys[end] = key_of(family + column - first, hash_bytes(data, left, right), mask)
                counts[end] = 1
                end += 1
        starts[row + 1] = end
