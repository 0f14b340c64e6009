"""The names of a batch's features, each worked out only when an explanation shows it."""

from collections.abc import Callable

from stream_nb.byte_strings import ByteStrings
from stream_nb.features.hashing import HASH_BITS
from stream_nb.jit import Ints


class Glossary:
    def __init__(self) -> None:
        self._by_family: dict[int, tuple[Ints, Callable[[int], str]]] = {}

    def add(self, families: range, keys: Ints, name: Callable[[int], str]) -> None:
        """`name(i)` is the name of keys[i], which is of one of the families."""
        self._by_family |= dict.fromkeys(families, (keys, name))

    def add_strings(self, families: range, keys: Ints, names: ByteStrings) -> None:
        self.add(families, keys, lambda at: names.take(slice(at, at + 1)).tolist()[0].decode())

    def get(self, key: int, default: str | None = None) -> str | None:
        """The name of the first feature with this key. A call searches all its field's keys."""
        if (family := (key >> HASH_BITS) - 1) not in self._by_family:
            return default
        keys, name = self._by_family[family]
        found = keys == key
        return name(int(found.argmax())) if found.any() else default
