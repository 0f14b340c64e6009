"""Category fields: the value is the feature, in a family of its own for each field."""

import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.features.batch import Bags
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import hash_bytes, key_of
from stream_nb.jit import kernel

FAMILIES = ("value",)


def featurise(
    values: ByteStrings, fields: int, family: int, mask: int, glossary: Glossary | None
) -> Bags:
    """`values` has every record's value of the first field, then those of the next, and so on."""
    records = values.size // fields
    bags = Bags.room(records, values.size)
    _hash_values(values, fields, family, mask, bags)
    bags = bags.trimmed()
    if glossary is not None:
        by_record = np.arange(values.size).reshape(fields, records).T.ravel()
        given = values.take(by_record[(values.ends > values.starts)[by_record]])
        glossary.add_strings(range(family, family + fields), bags.keys, given)
    return bags


@kernel
def _hash_values(values: ByteStrings, fields: int, family: int, mask: int, out: Bags) -> None:
    records, count = len(out.starts) - 1, 0
    for row in range(records):
        for field in range(fields):
            start, end = values.starts[field * records + row], values.ends[field * records + row]
            if end > start:
                out.keys[count] = key_of(family + field, hash_bytes(values.data, start, end), mask)
                out.counts[count] = 1
                count += 1
        out.starts[row + 1] = count
