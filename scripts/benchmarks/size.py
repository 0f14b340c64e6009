"""Large models: snapshots, memory for each cell, and what --hash-bits costs."""

import itertools
import threading
import time

import psutil

from scripts.benchmarks.bench import new_words, seconds_of, show
from stream_nb import NaiveBayes
from stream_nb.features.cells import Columns
from stream_nb.model.model import Model
from stream_nb.records.labeled import LabeledReader
from stream_nb.service.counting import Ledger
from stream_nb.settings import ReadOptions, Schema, ScoringOptions
from stream_nb.snapshot import Origin, SnapshotFile, load


def snapshot(bench):
    model, reader, words = Model(Schema()), LabeledReader(Schema(), ReadOptions()), new_words(0)
    labels, path = [str(at % 10) for at in range(8_000)], bench.folder / "large.msgpack"

    def examples():
        cells = Columns.of_strings(
            [list(itertools.islice(words, 8_000)), labels, None, None], 8_000
        )
        return reader.from_cells(cells).examples

    first = examples()
    model.learn(first)
    one, before = first.features.take(first.weights[:1]), psutil.Process().memory_info().rss
    model.predict(one)
    while model.statistics.table.cells < bench.sized(10_000_000):
        model.learn(examples())
    cells, grown = model.statistics.table.cells, psutil.Process().memory_info().rss - before
    with SnapshotFile(path) as file:
        saving = threading.Thread(
            target=lambda: file.save(Ledger(model, ReadOptions(), Origin()).snapshot())
        )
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
    show("load", f"{seconds_of(lambda: load(path).model(ScoringOptions())):.2f} s")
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
        cells = len(load(path).contents.counts.keys)
        show(f"--hash-bits {bits}", f"accuracy {100 * right / len(truth):.1f}, {cells:,} cells")
