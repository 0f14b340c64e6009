"""Large models: snapshots, memory for each cell, and what --hash-bits costs."""

import itertools
import threading
import time

import msgspec
import psutil

from scripts.benchmarks.bench import new_words, seconds_of, show
from stream_nb import NaiveBayes
from stream_nb.byte_strings import ByteStrings
from stream_nb.settings import Schema
from stream_nb.state import ModelState, SnapshotStore
from tests.support.snapshots import load


def snapshot(bench):
    state, words, path = ModelState(Schema()), new_words(0), bench.folder / "large.msgpack"
    model, decoder = state.model, state.decoder()

    def examples():
        records = ({"text": next(words), "label": at % 10} for at in range(8_000))
        return decoder(ByteStrings.of(list(map(msgspec.json.encode, records)))).examples

    first = examples()
    model.learn(first)
    one, before = first.features.take(first.weights[:1]), psutil.Process().memory_info().rss
    model.predict(one)
    while model.statistics.table.cells < bench.sized(10_000_000):
        model.learn(examples())
    cells, grown = model.statistics.table.cells, psutil.Process().memory_info().rss - before
    with SnapshotStore(path).locked() as file:
        saving = threading.Thread(target=lambda: file.save(state.snapshot()))
        times = [time.perf_counter()]
        saving.start()
        while saving.is_alive():
            model.predict(one)
            time.sleep(0.001)
            times.append(time.perf_counter())
    pause = max(after - before for before, after in itertools.pairwise(times))
    show(
        f"save {cells:,} cells",
        f"{times[-1] - times[0]:.2f} s; longest pause in scoring {pause * 1000:.0f} ms",
    )
    show("load", f"{seconds_of(lambda: ModelState.of(load(path)).model):.2f} s")
    show(
        "bytes for each cell",
        f"{grown / cells:.0f} in memory, {path.stat().st_size / cells:.0f} on disk",
    )


def hash_bits(bench):
    (texts, labels), (asked, truth) = (zip(*part, strict=True) for part in bench.words)
    for bits in 12, 14, 16, 18, 20, None:
        model, path = NaiveBayes(hash_bits=bits), bench.folder / f"bits-{bits}.msgpack"
        model.learn_many(texts, labels)
        model.save(path)
        right = sum(a == b for a, b in zip(model.predict_many(asked), truth, strict=True))
        cells = load(path).statistics.counts.cells()
        show(f"--hash-bits {bits}", f"accuracy {100 * right / len(truth):.1f}, {cells:,} cells")
