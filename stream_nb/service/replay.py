"""Rebuilding a model from its topic: split by offset range, count each share, add them up."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, replace

from stream_nb.errors import OutageError, StreamNBError, require
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.reader import Reader
from stream_nb.kafka.topics import Topics
from stream_nb.model.model import Model
from stream_nb.model.statistics import StatisticsCopy
from stream_nb.service.counting import Ledger, check_topic
from stream_nb.settings import ReadOptions, Schema
from stream_nb.snapshot import Origin

Span = tuple[int, int, int]  # partition, first offset, and the offset after the last
Progress = Callable[[int], None]  # told how many more offsets have been read

_PATIENCE = 300  # empty polls of 0.2 s


@dataclass(frozen=True)
class Recount:
    """All that a worker needs."""

    cluster: Cluster
    topic: Origin  # its name and id
    schema: Schema
    rules: ReadOptions

    def count(self, spans: list[Span], progress: Progress = lambda _: None) -> Model:
        model = Model(self.schema)
        while spans:
            # A reader follows one range of each partition at a time.
            turn = {partition: (start, end) for partition, start, end in spans}
            spans = [span for span in spans if turn[span[0]] != span[1:]]
            self._read(model, turn, progress)
        with Topics(self.cluster) as topics:
            check_topic(self.topic, topics.find(str(self.topic.topic)))
        return model

    def share(self, spans: list[Span]) -> StatisticsCopy:
        return self.count(spans).export()

    def _read(self, model: Model, ranges: dict[int, tuple[int, int]], progress: Progress) -> None:
        starts = {partition: start for partition, (start, _) in ranges.items()}
        ends = {partition: end for partition, (_, end) in ranges.items()}
        origin = replace(self.topic, offsets={p: ((at, at),) for p, at in starts.items()})
        ledger, silent = Ledger(model, self.rules, origin), 0
        with Reader(self.cluster, str(origin.topic), starts, ends) as reader:
            while not reader.finished:
                silent += 1
                for records in reader.poll(0.2):
                    step, silent = ledger.within_limit(ledger.read(records)), 0
                    if step.halt:
                        raise StreamNBError(step.halt)
                    ledger.count(step)
                    progress(records.size)
                if silent > _PATIENCE:
                    raise OutageError(f"{origin.topic} has given nothing for a minute: try again")


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None  # None counts in this process
    shares: int = 1
    failures: tuple[type[BaseException], ...] = ()  # how the executor says that it has given up

    def count(self, recount: Recount, spans: list[Span], progress: Progress) -> Model:
        if self.executor is None:
            return recount.count(spans, progress)
        model = Model(recount.schema)
        sizes = {
            self.executor.submit(recount.share, share): size_of(share)
            for share in split(spans, self.shares)
        }
        try:
            for future in as_completed(sizes):
                model.merge(future.result())
                progress(sizes.pop(future))
        except BrokenProcessPool as error:
            raise StreamNBError("a worker died, perhaps for lack of memory: try fewer") from error
        except self.failures as error:
            raise StreamNBError(
                f"the Dask cluster could not count a share ({type(error).__name__}): see its log"
            ) from error
        return model


@contextmanager
def hire(workers: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        distributed = require("distributed", "dask")
        try:
            client = distributed.Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise StreamNBError(f"cannot reach a Dask scheduler at {scheduler}") from error
        with client:
            threads = sum(client.nthreads().values())
            if not threads:
                raise StreamNBError(f"the Dask scheduler at {scheduler} has no workers")
            # Two shares for each thread, so that a lost worker's part spreads over the others.
            executor = client.get_executor(pure=False, retries=2)
            yield Workers(
                executor, workers or 2 * threads, (distributed.KilledWorker, CancelledError)
            )
    elif workers and workers > 1:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            yield Workers(pool, workers)
    else:
        yield Workers()


def spans_of(origin: Origin) -> list[Span]:
    return [
        (p, start, end)
        for p, ranges in origin.offsets.items()
        for start, end in ranges
        if start < end
    ]


def size_of(spans: list[Span]) -> int:
    return sum(end - start for _, start, end in spans)


def split(spans: list[Span], shares: int) -> list[list[Span]]:
    """Shares of equal size, which may cut a partition.

    >>> split([(0, 0, 90), (1, 5, 15)], 2)
    [[(0, 0, 50)], [(0, 50, 90), (1, 5, 15)]]
    """
    size, passed = max(-(-size_of(spans) // shares), 1), 0
    parts: list[list[Span]] = [[] for _ in range(shares)]
    for partition, start, end in spans:
        while start < end:
            stop = min(end, start + size - passed % size)
            parts[passed // size].append((partition, start, stop))
            start, passed = stop, passed + stop - start
    return [part for part in parts if part]


def less(spans: list[Span], known: Origin) -> list[Span]:
    """What `spans` hold beyond an origin that lies within them."""
    rest = []
    for partition, start, end in spans:
        for low, high in (*known.offsets.get(partition, ()), (end, end)):
            if start < min(low, end):
                rest.append((partition, start, min(low, end)))
            start = max(start, high)
    return rest
