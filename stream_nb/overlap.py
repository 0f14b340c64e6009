"""Keeping two cores busy. Kernels hold no GIL, so threads are enough."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def consume_behind(items: Iterable[Item], consume: Callable[[Item], object]) -> None:
    """Consume items in order on another thread, while this one makes the next.

    A lone item is not worth a thread. No thread outlives the call.

    >>> consume_behind("ab", print)
    a
    b
    """
    rest = iter(items)
    opening = list(islice(rest, 2))
    if len(opening) < 2:
        for item in opening:
            consume(item)
        return
    with ThreadPoolExecutor(1, "behind") as worker:
        pending: Future[object] = worker.submit(lambda: [consume(opening.pop(0)) for _ in range(2)])
        try:
            for item in rest:
                pending.result()
                pending = worker.submit(consume, item)
        finally:
            pending.result()


def in_halves(size: int, work: Callable[[slice], object], worthwhile: bool) -> None:
    """Do the two halves of `range(size)` at once, or else all of it here."""
    if not worthwhile:
        work(slice(0, size))
        return
    with ThreadPoolExecutor(1, "half") as worker:
        second = worker.submit(work, slice(size // 2, size))
        work(slice(0, size // 2))
        second.result()
