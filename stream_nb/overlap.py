"""Keeping two cores busy. Kernels hold no GIL, so threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")

_WAITING = 3  # items; with fewer, each thread often waits for the other


def consume_behind[Item](items: Iterable[Item], consume: Callable[[Item], object]) -> None:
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
    pending: deque[Future[None]] = deque()

    def step(item: Item, before: Future[None] | None) -> None:
        if before:
            before.result()  # raises what it raised, so that nothing follows a failure
        consume(item)

    with ThreadPoolExecutor(1, "behind") as worker:
        try:
            for item in chain((opening.pop(0) for _ in range(2)), rest):
                pending.append(_submit(worker, step, item, pending[-1] if pending else None))
                if len(pending) > _WAITING:
                    if not pending[0].done():
                        # To wake after each item would take the GIL just as the next needs it.
                        pending[-2].result()
                    pending.popleft().result()
        finally:
            if pending:
                pending[-1].result()


def in_halves[Item](size: int, work: Callable[[slice], Item], worthwhile: bool) -> list[Item]:
    """Do the two halves of `range(size)` at once, or else all of it here."""
    if not worthwhile or size < 2:
        return [work(slice(0, size))]
    with ThreadPoolExecutor(1, "half") as worker:
        second = _submit(worker, work, slice(size // 2, size))
        return [work(slice(0, size // 2)), second.result()]


def _submit[Item](
    worker: ThreadPoolExecutor, work: Callable[..., Item], *args: Any
) -> Future[Item]:
    """Work here if no thread can be had: at the system's limit, or once Python is exiting."""
    try:
        return worker.submit(work, *args)
    except RuntimeError:
        worker.shutdown()  # the work may be queued, and no later thread must find it there
    done: Future[Item] = Future()
    done.set_result(work(*args))
    return done
