"""A table from keys to bytes, kept as a log in SQLite with its index in memory.

A B-tree of random keys would rewrite a page for each key. Here entries are only appended, in blocks
of about a kilobyte, and the oldest are dropped. A newer entry hides an older one of its key.

    blocks     entries, each of which is: flags | key | value, as in Kafka's records
    segments   one for each write: its time, its last block, and the slots that it took out of the
               index and put in. The index is made again from these.
    progress   one row, which is committed with the rest
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import StreamNBError
from stream_nb.formats.varints import read_sized, write_sized
from stream_nb.jit import Bytes, Ints, kernel
from stream_nb.jobs.join.index import BlockIndex, blocks_of, flags_of, last_equal, slots_for

_APPLICATION_ID = int.from_bytes(b"snb1")
_BLOCK_BYTES = 1000
_READ_BYTES = 24 << 20  # of blocks at a time
_TABLES = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = OFF;
    PRAGMA journal_size_limit = {64 << 20};
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS blocks (number INTEGER PRIMARY KEY, entries BLOB);
    CREATE TABLE IF NOT EXISTS segments (last_block INTEGER PRIMARY KEY, time REAL, slots BLOB);
    CREATE TABLE IF NOT EXISTS progress (one INTEGER PRIMARY KEY, keys INTEGER, progress BLOB);
"""


class Entries(NamedTuple):
    keys: ByteStrings
    values: ByteStrings  # null where a key was not found
    slots: Ints  # in the index; zero where a key was not found

    def take(self, rows: Ints) -> Entries:
        return Entries(self.keys.take(rows), self.values.take(rows), self.slots[rows])


class Store:
    """Each key has two bits of flags. Nothing lasts until `commit`."""

    def __init__(self, path: Path) -> None:
        self._path, self._index, self._newest = path, BlockIndex(0), 0
        with self._explained():
            if not path.exists():
                path.touch(0o600)  # it holds the records themselves
            self._database = sqlite3.connect(path, timeout=0)
        try:
            with self._explained():
                self._claim()
                self._load()
        except BaseException:
            self._database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @property
    def counts(self) -> Ints:
        """How many keys have each value of the flags."""
        return self._index.counts

    @property
    def progress(self) -> bytes | None:
        """What was given to the last `commit`."""
        with self._explained():
            row = self._database.execute("SELECT progress FROM progress").fetchone()
        return row[0] if row else None

    def commit(self, progress: bytes) -> None:
        with self._explained():
            row = int(self.counts.sum()), progress
            self._database.execute("REPLACE INTO progress VALUES (1, ?, ?)", row)
            self._database.commit()

    def roll_back(self) -> None:
        if self._database.in_transaction:
            with self._explained():
                self._database.rollback()
                self._load()

    def clear(self) -> None:
        with self._explained():
            for table in "blocks", "segments", "progress":
                self._database.execute(f"DELETE FROM {table}")
            self._load()

    def get(self, keys: ByteStrings) -> Entries | None:
        """An entry for each key; or None if they are too much to read at once."""
        slots = self._index.candidates(keys)
        if (near := self._read(slots, _READ_BYTES if keys.size > 1 else None)) is None:
            return None
        # A block can hold hidden entries, but the one that hides them is in a later candidate.
        rows = last_equal(keys, near.keys)
        starts, ends = np.append(near.values.starts, 0), np.append(near.values.ends, -1)
        values = ByteStrings(near.values.data, starts[rows], ends[rows])
        return Entries(keys, values, np.append(near.slots, 0)[rows])

    def put(self, entries: Entries, flags: Ints, time: float) -> None:
        """The keys are distinct, and the slots are those that `get` gave."""
        keys, values, old = entries
        if not keys.size:
            return
        room = int((keys.ends - keys.starts + values.ends - values.starts).sum()) + 12 * keys.size
        out, (starts, blocks) = np.empty(room, np.uint8), np.empty((2, keys.size), np.int64)
        count, size = _pack_blocks(keys, values, flags, out, starts, blocks)
        view, first = out.data, self._newest + 1
        pieces = (view[a:b] for a, b in pairwise([*starts[:count].tolist(), size]))
        new = slots_for(keys, flags, blocks + first)
        with self._explained():
            if not self._index.has_room(keys.size):
                self._load(int(self.counts.sum()) + keys.size)
            self._database.executemany("INSERT INTO blocks VALUES (?, ?)", enumerate(pieces, first))
            self._newest += count
            segment = self._newest, time, np.column_stack([old, new]).astype("<i8").data
            self._database.execute("INSERT INTO segments VALUES (?, ?, ?)", segment)
        self._index.replace(old, new)

    def drop_oldest(self, before: float, flag: int) -> Entries | None:
        """Drop the oldest segment, unless it was written since a time.

        Returns those of its entries that have the `flag` and that nothing hides.
        """
        execute = self._database.execute
        with self._explained():
            oldest = execute("SELECT last_block, time FROM segments ORDER BY 1 LIMIT 1").fetchone()
            if not oldest or oldest[1] >= before:
                return None
            query = "DELETE FROM segments WHERE last_block = ? RETURNING slots"
            _, slots = _old_and_new(execute(query, oldest[:1]).fetchall()[0][0])
            slots = slots[self._index.replace(slots, np.zeros_like(slots))]
            slots = slots[flags_of(slots) & flag != 0]
            entries = self._read(slots, None)
            execute("DELETE FROM blocks WHERE number <= ?", oldest[:1])
        return entries and entries.take(np.flatnonzero(np.isin(entries.slots, slots)))

    def _read(self, slots: Ints, most_bytes: int | None) -> Entries | None:
        """Every entry in the slots' blocks, oldest first."""
        numbers, data, ends = blocks_of(slots, self._newest), bytearray(), []
        query = "SELECT entries FROM json_each(?) CROSS JOIN blocks ON number = value"
        with self._explained():
            wanted = msgspec.json.encode(numbers.tolist()).decode()
            for (block,) in self._database.execute(query, (wanted,)):
                data += block
                ends.append(len(data))
                if most_bytes and len(data) > most_bytes:
                    return None
            if len(ends) != len(numbers):
                raise sqlite3.DatabaseError("a block is missing")
        array, table = np.frombuffer(data, np.uint8), np.empty((len(data) // 3, 6), np.int64)
        count = _list_entries(array, np.array(ends, np.int64), table)
        flags, blocks, *spans = table[:count].T.copy()
        keys, values = ByteStrings(array, *spans[:2]), ByteStrings(array, *spans[2:])
        return Entries(keys, values, slots_for(keys, flags, numbers[blocks]))

    def _claim(self) -> None:
        """Lock the file for as long as it is open, and change none that is not ours."""
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")
        ((owner,),) = execute("PRAGMA application_id")
        if owner != _APPLICATION_ID and execute("SELECT 1 FROM sqlite_schema").fetchall():
            raise StreamNBError(f"{self._path} is another program's database: give another --state")
        self._database.executescript(_TABLES)

    def _load(self, keys: int | None = None) -> None:
        """Make the index again. To grow it this way, the old one need not stay in memory."""
        execute = self._database.execute
        ((stored,),) = execute("SELECT coalesce(max(keys), 0) FROM progress")
        self._index = BlockIndex(0)
        self._index = BlockIndex(keys or stored)
        segments = execute("SELECT last_block, slots FROM segments ORDER BY 1")
        while some := segments.fetchmany(32):
            old, new = _old_and_new(b"".join(slots for _, slots in some))
            if not self._index.has_room(int((old == 0).sum())):
                raise sqlite3.DatabaseError("it has more keys than it says")
            self._index.replace(old, new)
            self._newest = some[-1][0]

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = "check --state and its disk"
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                remedy = "another join has it open, so give each its own --state"
            elif type(error) is sqlite3.DatabaseError:
                remedy = "if it is join's own, delete it, and it is filled again from the topics"
            cause = getattr(error, "strerror", error)
            raise StreamNBError(f"cannot use {self._path} ({cause}): {remedy}") from error


def _old_and_new(data: bytes) -> tuple[Ints, Ints]:
    old, new = np.frombuffer(data, "<i8").reshape(-1, 2).T.astype(np.int64, "C")
    return old, new


@kernel
def _pack_blocks(
    keys: ByteStrings, values: ByteStrings, flags: Ints, out: Bytes, starts: Ints, blocks: Ints
) -> tuple[int, int]:
    """Fill in where each block starts, and each entry's block; return how many, and their size."""
    to = count = 0
    for row in range(len(flags)):
        start, out[to] = to, flags[row]
        to = write_sized(values, row, out, write_sized(keys, row, out, to + 1))
        if not count or to - starts[count - 1] > _BLOCK_BYTES:
            starts[count], count = start, count + 1
        blocks[row] = count - 1
    return count, to


@kernel
def _list_entries(data: Bytes, ends: Ints, table: Ints) -> int:
    """Fill a row for each entry: flags, block, and the start and end of its key and its value."""
    count = 0
    for block, end in enumerate(ends):
        at = ends[block - 1] if block else 0
        while at + 3 <= end:
            row = table[count]
            row[0], row[1] = data[at] & 3, block
            row[2], row[3], at = read_sized(data, at + 1, end)
            row[4], row[5], at = read_sized(data, at, end)
            count += at <= end
    return count
