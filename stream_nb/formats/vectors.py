"""The values of vector fields: a list of numbers, or a string that spells one."""

import msgspec
import numpy as np

from stream_nb import limits
from stream_nb.formats import reasons
from stream_nb.formats.columns import Columns
from stream_nb.jit import Flags, Floats

_decode = msgspec.json.Decoder(list[float]).decode


def read_vectors(
    columns: Columns, column: int, name: str, lengths: dict[str, int], teaching: Flags
) -> Floats:
    """[record, element], with zeros for no vector.

    A field that has no length yet takes that of the first vector in a record that is `teaching`.
    Until then it has no elements.
    """
    vectors: dict[int, Floats] = {}
    for row, text in enumerate(columns.values(column)):
        if not text or columns.errors[row]:
            continue
        if (vector := _parse(text)) is None:
            columns.reject(row, reasons.BAD_VECTOR, column)
        elif len(vector):
            vectors[row] = vector
            if teaching[row]:
                lengths.setdefault(name, len(vector))
    table = np.zeros((len(columns.errors), length := lengths.get(name, 0)))
    for row, vector in vectors.items() if length else ():
        if len(vector) == length:
            table[row] = vector
        else:
            columns.reject(row, reasons.VECTOR_LENGTH, column)
    return table


def _parse(text: bytes) -> Floats | None:
    try:
        numbers = _decode(text)
    except msgspec.DecodeError:  # as numpy prints it, or with no brackets
        parts = text.strip(b"[] ").replace(b",", b" ").split(maxsplit=limits.VECTOR)
        try:
            numbers = list(map(float, parts))
        except ValueError:
            return None
    vector = np.fromiter(numbers, np.float64, len(numbers))
    return vector if len(vector) <= limits.VECTOR and np.isfinite(vector).all() else None
