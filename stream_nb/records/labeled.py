"""Labeled records, to lessons."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from stream_nb import limits
from stream_nb.errors import UsageError
from stream_nb.features import number, problems
from stream_nb.features.cells import NESTED, Columns
from stream_nb.features.featuriser import Featuriser
from stream_nb.features.hashing import hash_bytes
from stream_nb.jit import Bytes, Int32s, Ints, inlined, kernel
from stream_nb.model.statistics import Examples
from stream_nb.records.parser import Parser
from stream_nb.records.values import ByteStrings
from stream_nb.settings import WAS, WEIGHT, ReadOptions, Schema


class Labeled(NamedTuple):
    examples: Examples  # one for each record, rejected ones included
    problems: Int32s


class LabeledReader:
    def __init__(self, schema: Schema, rules: ReadOptions) -> None:
        if rules.label in (*schema.names, WAS, WEIGHT):
            raise UsageError(f"{rules.label!r} cannot be both the label and a field")
        self.rules = rules
        self.columns = (*(field.name for field in schema.canonical), rules.label, WAS, WEIGHT)
        self.parse = Parser(self.columns, rules.format, (*schema.names, rules.label), True)
        self._featurise = Featuriser(schema)
        self._allowed = frozenset(rules.classes or ())

    def __call__(self, values: ByteStrings) -> Labeled:
        return self.from_cells(self.parse(values))

    def from_cells(self, cells: Columns) -> Labeled:
        records, label = len(cells.problems), len(self.columns) - 3
        features = self._featurise(cells)
        codes, firsts = np.empty((2, records), np.int32), np.empty((2 * records, 2), np.int32)
        seen = np.zeros(4 << records.bit_length(), np.int32)
        count, weighted = _intern(*cells, label, seen, codes, firsts)
        view = cells.data.data
        names = [str(view[start:end], "utf-8") for start, end in firsts[:count].tolist()]
        if self._allowed:
            other = np.array([name not in self._allowed for name in names] + [False])
            for half in range(2):
                cells.reject(other[codes[half]], problems.OTHER_CLASS, label + half)
        weights = np.ones(records, np.int64)
        if weighted:
            given = number.parse(cells, range(label + 2, label + 3), problems.BAD_WEIGHT)[:, 0]
            given[np.isnan(given)] = 1
            bad = (np.abs(given) > limits.WEIGHT) | (given != np.floor(given))
            cells.reject(bad, problems.BAD_WEIGHT, label + 2)
            weights[~bad] = given[~bad]
        if np.count_nonzero(cells.problems):
            weights[cells.problems != 0] = 0
            codes[:, cells.problems != 0] = -1
        return Labeled(Examples(features, names, codes[0], codes[1], weights), cells.problems)

    def message(self, problem: int) -> str:
        return problems.message(problem, self.columns)

    def first_past_limit(self, examples: Examples, classes: Collection[str]) -> int | None:
        """The first record whose label would be one class too many, if there is one."""
        new = [at for at, name in enumerate(examples.names) if name not in classes]
        room = max(self.rules.max_classes - len(classes), 0)
        if len(new) <= room:
            return None
        used = np.column_stack([examples.labels, examples.was]).ravel()
        used[np.repeat(examples.weights == 0, 2)] = -1
        codes, firsts = np.unique(used, return_index=True)
        arrivals: Ints = np.sort(firsts[np.isin(codes, new)])
        return int(arrivals[room]) // 2 if len(arrivals) > room else None


@kernel
def _intern(
    data: Bytes, spans: Int32s, found: Int32s, label: int, seen: Int32s, codes: Int32s,
    firsts: Int32s,
) -> tuple[int, bool]:  # fmt: skip
    """Number the distinct labels and former labels; also say if any record has a weight."""
    count, weighted = 0, False
    for row in range(len(found)):
        weighted |= spans[label + 2, row, 0] != 0
        for half in range(2):
            kind, start, end = spans[label + half, row]
            codes[half, row] = -1
            if found[row]:
                continue
            if kind == NESTED or end - start > limits.LABEL_BYTES:
                found[row] = problems.BAD_LABEL | label + half << 8
            elif end > start:
                slot = hash_bytes(data, start, end) & len(seen) - 1
                while seen[slot] and not _equal(data, start, end, firsts[seen[slot] - 1]):
                    slot = slot + 1 & len(seen) - 1
                if not seen[slot]:
                    firsts[count, 0], firsts[count, 1] = start, end
                    seen[slot] = count = count + 1
                codes[half, row] = seen[slot] - 1
            elif not half:
                found[row] = problems.NO_LABEL | label << 8
    return count, weighted


@inlined
def _equal(data: Bytes, start: int, end: int, other: Int32s) -> bool:
    same = other[1] - other[0] == end - start
    for at in range(end - start if same else 0):
        same &= data[start + at] == data[other[0] + at]
    return same  # type: ignore[no-any-return]
