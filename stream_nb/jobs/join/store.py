"""A table from keys to bytes, kept as a log in SQLite with its index in memory.

A B-tree of random keys would rewrite a page for each key. Here entries are only appended, in blocks
of about a kilobyte, and the oldest are dropped. A newer entry hides an older one of its key.

    blocks     entries, as `blocks.py` lays them out
    segments   one for each write: its time, its last block, and the slots that it took out of the
               index and put in. The index is made again from these.
    progress   one row, which is committed with the rest
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from stream_nb.byte_strings import ByteStrings
from stream_nb.errors import StreamNBError
from stream_nb.jit import Ints
from stream_nb.jobs.join.blocks import Entries, find_entries, list_entries, pack_blocks
from stream_nb.jobs.join.index import BlockIndex, blocks_of, flags_of, slots_for

_APPLICATION_ID = int.from_bytes(b"snb1")
_READ_BYTES = 24 << 20  # of blocks at a time
_TABLES = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -8000;
    PRAGMA secure_delete = OFF;
    PRAGMA journal_size_limit = {64 << 20};
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE IF NOT EXISTS blocks (number INTEGER PRIMARY KEY, entries BLOB);
    CREATE TABLE IF NOT EXISTS segments (last_block INTEGER PRIMARY KEY, time REAL, slots BLOB);
    CREATE TABLE IF NOT EXISTS progress (one INTEGER PRIMARY KEY, keys INTEGER, progress BLOB);
"""


class Store:
    """Each key has two bits of flags. Nothing lasts until `commit`."""

    def __init__(self, path: Path) -> None:
        self._path, self._index, self._newest = path, BlockIndex(0), 0
        self._buffer = np.empty(_READ_BYTES, np.uint8)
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
        """An entry for each key, which lasts until the next read; or None if that is too much."""
        slots, rows = self._index.candidates(keys)
        numbers, which = np.unique(blocks_of(slots, self._newest), return_inverse=True)
        if (blocks := self._read(numbers, may_refuse=keys.size > 1)) is None:
            return None
        starts, own = np.zeros((2, keys.size), np.int64)
        found = Entries(keys, ByteStrings(blocks.data, starts, starts - 1), own)
        # A block can hold a hidden entry, but the one that hides it is in a later candidate.
        order = which.argsort()
        find_entries(blocks.take(which[order]), rows[order], slots[order], found)
        return found

    def put(self, entries: Entries, flags: Ints, time: float) -> None:
        """The keys are distinct, and the slots are those that `get` gave."""
        keys, values, old = entries
        if not keys.size:
            return
        room = int((keys.ends - keys.starts + values.ends - values.starts).sum()) + 12 * keys.size
        out, (starts, blocks) = np.empty(room, np.uint8), np.empty((2, keys.size), np.int64)
        count, size = pack_blocks(keys, values, flags, out, starts, blocks)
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
            numbers = np.unique(blocks_of(slots, self._newest))
            blocks = self._read(numbers, may_refuse=False)
            execute("DELETE FROM blocks WHERE number <= ?", oldest[:1])
        assert blocks
        table = np.empty((len(blocks.data) // 3, 6), np.int64)
        flags, which, *spans = table[: list_entries(blocks, table)].T.copy()
        keys, values = ByteStrings(blocks.data, *spans[:2]), ByteStrings(blocks.data, *spans[2:])
        entries = Entries(keys, values, slots_for(keys, flags, numbers[which]))
        return entries.take(np.flatnonzero(np.isin(entries.slots, slots)))

    def _read(self, numbers: Ints, may_refuse: bool) -> ByteStrings | None:
        """Blocks, in a buffer that is used again, since a new one would cost page faults."""
        buffer, bounds, size = self._buffer.data, [0], 0
        query = "SELECT entries FROM json_each(?) CROSS JOIN blocks ON number = value"
        with self._explained():
            wanted = msgspec.json.encode(numbers.tolist()).decode()
            for (block,) in self._database.execute(query, (wanted,)):
                start, size = size, size + len(block)
                if size > len(buffer):
                    if may_refuse:
                        return None
                    buffer = np.resize(np.asarray(buffer), 2 * size).data
                buffer[start:size] = block
                bounds.append(size)
            if len(bounds) <= len(numbers):
                raise sqlite3.DatabaseError("a block is missing")
        edges = np.array(bounds, np.int64)
        return ByteStrings(np.asarray(buffer)[:size], edges[:-1], edges[1:])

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
