"""join, with many inputs waiting. Ids are random, and so is the order of the labels."""

import itertools

import msgspec
import numpy as np

from scripts.benchmarks.bench import cost_of, show
from stream_nb.byte_strings import ByteStrings
from stream_nb.jobs.warmup import warm_up
from stream_nb.kafka.cluster import Cluster
from stream_nb.kafka.outgoing import pack
from stream_nb.kafka.topics import Topics
from stream_nb.kafka.wire import ProducerRecords
from stream_nb.kafka.writer import Writer


def main(bench):
    warm_up()
    site, random = bench.site(), np.random.default_rng(1)
    waiting, pairs = bench.sized(10_000_000), bench.sized(2_000_000)
    ids = random.integers(2**63, size=waiting + 2 * pairs)
    texts = itertools.cycle(msgspec.json.encode(each[0]) for each in bench.words[0])

    def send_inputs(some):
        _send(site, "unlabeled", (b'{"id":"%016x","text":%s}' % (id, next(texts)) for id in some))

    def send_labels(some):
        chosen = random.choice(some, pairs, replace=False).tolist()
        _send(site, "labels", (b'{"id":"%016x","label":"c%d"}' % (id, id % 11) for id in chosen))

    def measure(name, count, outcome):
        started = []
        cost = cost_of(lambda: started.append(site.start("join", "--until-idle")) or started[0])
        assert outcome in started[0].log.read_text(), started[0].log.read_text()
        rate = f"{count / cost.seconds:>9,.0f}/s" if count else " " * 11
        show(name, f"{rate}  {cost.seconds:5.1f} s  {cost.megabytes:,.0f} MB")

    old, new = np.split(ids, [waiting + pairs])
    send_inputs(old.tolist())
    measure(f"{len(old):,} inputs stored", len(old), f"inputs waiting {len(old):,}")
    send_labels(old)
    done = f"joined {pairs:,}, erased 0, inputs waiting {waiting:,}"
    measure(f"{pairs:,} labels for any of them", pairs, done)
    send_inputs(new.tolist())
    send_labels(new)
    measure(f"{pairs:,} new inputs and their labels", pairs, done)
    measure("a start and a stop, which those include", 0, "joined 0")
    size = (site.folder / f"{site.name}.join.sqlite").stat().st_size
    show("the state file", f"{size / len(ids):.0f} bytes an id")


def _send(site, role, values):
    cluster = Cluster(site.bootstrap)
    with Topics(cluster) as topics, Writer(cluster, request_timeout=60) as writer:
        topic = topics.ensure(site.topic(role))
        for partition, some in enumerate(itertools.batched(values, 10_000, strict=False)):
            writer.send(pack(topic, partition, ProducerRecords.of_values(ByteStrings.of(some))))
        writer.flush()
