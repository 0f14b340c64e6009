"""What the suites share: a broker, inputs, and a stopwatch for whole processes."""

import itertools
import os
import random
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from scripts.benchmarks import datasets, schemas
from stream_nb.localkafka import LocalKafka
from tests.support.commands import Site
from tests.support.registry import StandInRegistry


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the most that was resident


@dataclass
class Bench:
    data: Path
    folder: Path
    scale: float
    match: str
    stack: ExitStack

    @cached_property
    def bootstrap(self):
        given = os.environ.get("STREAM_NB_TEST_BOOTSTRAP")
        return given or self.stack.enter_context(LocalKafka(self.folder / "kafka")).bootstrap

    @cached_property
    def registry(self):
        """The URL of a stand-in that holds the words' schemas."""
        schemas.register(registry := self.stack.enter_context(StandInRegistry()))
        return registry.url

    @cached_property
    def words(self):
        return datasets.thuocl(self.data)

    @cached_property
    def sentences(self):
        return datasets.sentences(self.data, "mr")

    def sized(self, count):
        return max(int(count * self.scale), 1)

    def site(self):
        return Site(self.bootstrap, f"bench-{uuid.uuid4().hex[:8]}", self.folder)

    def warm_up(self):
        subprocess.run([sys.executable, "-m", "stream_nb.service.warmup"], check=True)


def repeated(items, count):
    return itertools.islice(itertools.cycle(items), count)


def new_words(seed):
    """An endless vocabulary."""
    rng = random.Random(seed)
    letters = [chr(code) for code in range(0x4E00, 0x9000)]
    while True:
        yield "".join(rng.choices(letters, k=4))


def cost_of(start):
    """Time the process that `start` returns. Its memory is sampled, because the kernel's own
    high-water mark starts at this process's size."""
    began, process = time.perf_counter(), start()
    ended, peak, watched = None, 0, psutil.Process(process.pid)
    while ended is None:
        with suppress(psutil.Error):
            peak = max(peak, watched.memory_info().rss)
        time.sleep(0.005)
        ended = process.poll()
    assert ended == 0, getattr(process, "log", None) and process.log.read_text()
    return Cost(time.perf_counter() - began, peak / 1e6)


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(name, ours, theirs, note=""):
    """Both in records a second."""
    print(
        f"  {name:<44}{ours:>12,.0f}/s  peer {theirs:>9,.0f}/s  {ours / theirs:5.1f}x  {note}",
        flush=True,
    )


def show(name, text):
    print(f"  {name:<43} {text}", flush=True)
