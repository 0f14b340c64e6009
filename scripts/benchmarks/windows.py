"""Windows: the rate of learning, the pause as a bucket leaves, memory, and evaluation in order."""

import csv
import itertools
import json
import statistics
import threading
import time

import msgspec
import psutil
from confluent_kafka import Producer
from river import forest

from scripts.benchmarks import cases
from scripts.benchmarks.bench import compare, cost_of, new_words, seconds_of, show
from stream_nb.byte_strings import ByteStrings
from stream_nb.settings import BUCKETS, ReadOptions, Schema
from stream_nb.state import ModelState
from tests.support.commands import stream_nb

_HOUR = 3_600_000
_DRIFTING = {"elec2": ("elec.csv", "class", 96), "weather": ("weather.csv", "target", 5000)}


def learning(bench):
    """The records span four windows. With their time in a field, none can be skipped."""
    count = bench.sized(3_000_000)
    with bench.site() as site:
        site.create("labeled")

        def run(model, *options):
            arguments = "run", "--only", "learn", "--until-idle", "--model", model, *options
            return cost_of(lambda: site.start(*arguments)).seconds

        idle = min(run("idle") for _ in range(2))
        _fill(site, cases.words(bench, count).values(True, count), count)
        for window in "1h", "4h":
            options = "--window", window, "--event-time", "_timestamp"
            rounds = [(run(f"{window}-{n}"), run(f"{window}+{n}", *options)) for n in range(3)]
            plain, ours = (count / (statistics.median(s) - idle) for s in zip(*rounds, strict=True))
            show(
                f"4 hours of words, --window {window}",
                f"{ours:,.0f}/s; {ours / plain:.0%} of {plain:,.0f}/s with none",
            )
        site.admin.delete_topics([site.topic("labeled"), site.topic("rejected")])


def leaving(bench):
    """Ever-new words, straight into the model, while another thread scores."""
    state, teach = _model_of_new_words()
    one, sizes, bucket = teach(0, 1).features, bench.sized(10_000_000) // (BUCKETS + 1), 0
    for bucket in range(BUCKETS + 1):
        while state.model.statistics.table.cells < (bucket + 1) * sizes:
            teach(bucket, 8000)
    cells = state.model.statistics.table.cells
    state.model.predict(one)
    mover = threading.Thread(target=lambda: [teach(bucket + n, 1) for n in range(1, BUCKETS)])
    times = [time.perf_counter()]
    mover.start()
    while mover.is_alive():
        state.model.predict(one)
        time.sleep(0.001)
        times.append(time.perf_counter())
    pause = max(after - before for before, after in itertools.pairwise(times))
    show(f"15 buckets leave {cells:,} cells", f"longest pause in scoring {pause * 1000:.0f} ms")


def soak(bench):
    (state, teach), peaks = _model_of_new_words(), []
    for window in range(20):
        sizes = []
        for bucket in range(BUCKETS):
            teach(window * BUCKETS + bucket, bench.sized(10_000))
            sizes.append(psutil.Process().memory_info().rss / 1e6)
        state.snapshot()
        peaks.append(max(sizes))
    shown = ", ".join(f"{max(peaks[first : first + 5]):.0f}" for first in range(0, 20, 5))
    show("20 windows of ever-new words", f"most MB in each five: {shown}")


def in_order(bench):
    """Ours is the whole command, start-up included. The peer gets rows that are already parsed."""
    for name, (file, label, window) in _DRIFTING.items():
        with (path := bench.data / name / file).open() as lines:
            rows = list(csv.DictReader(lines))
        labels = [row.pop(label) for row in rows]
        peer = _Peer([{key: float(value) for key, value in row.items()} for row in rows], labels)
        theirs = len(rows) / seconds_of(peer.run)
        fields = [part for field in rows[0] for part in ("--number", field)]
        for each in window, "none":
            arguments = "evaluate", path, "--in-order", "--json", "--label", label, "--window", each
            began = time.perf_counter()
            result = json.loads(stream_nb(*arguments, *fields, cwd=bench.folder).stdout)
            ours = len(rows) / (time.perf_counter() - began)
            note = f"accuracy {result['accuracy']:.1%}, peer {peer.right / len(rows):.1%}"
            compare(f"{name}, --window {each}", ours, theirs, note)


class _Peer:
    def __init__(self, rows, labels):
        self.rows, self.labels, self.right = rows, labels, 0

    def run(self):
        model = forest.ARFClassifier(seed=0)
        for row, label in zip(self.rows, self.labels, strict=True):
            self.right += model.predict_one(row) == label
            model.learn_one(row, label)


def _model_of_new_words():
    state, words = ModelState(Schema(), ReadOptions(window="1h", event_time="at")), new_words(0)
    decoder = state.decoder()

    def teach(bucket, count):
        seconds = bucket * 3600 // BUCKETS
        records = ({"text": next(words), "label": n % 10, "at": seconds} for n in range(count))
        state.learn(batch := decoder(ByteStrings.of(list(map(msgspec.json.encode, records)))))
        return batch

    return state, teach


def _fill(site, values, count):
    topic, start = site.topic("labeled"), int(time.time() * 1000) - 4 * _HOUR
    producer = Producer({"bootstrap.servers": site.bootstrap, "queue.buffering.max.messages": 0})
    for number, value in enumerate(values):
        producer.produce(topic, value, timestamp=start + 4 * _HOUR * number // count)
        if number % 1_000_000 == 0:
            producer.flush()
    assert producer.flush(120) == 0
