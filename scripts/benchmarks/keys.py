"""Keyed learning: its rate beside the unkeyed one, its memory for each key, and a restart."""

import random
import statistics

from confluent_kafka import Producer

from scripts.benchmarks import cases
from scripts.benchmarks.bench import cost_of, show

_PARTITIONS = 4


def main(bench):
    """A fifth of the records are updates, each of an earlier key chosen at random."""
    keys = bench.sized(10_000_000)
    case, records = cases.words(bench, keys), keys * 5 // 4
    with bench.site() as site:

        def run(model, *options):
            arguments = "run", "--only", "learn", "--until-idle", "--model", model, *options
            return cost_of(lambda: site.start(*arguments))

        site.create("labeled", _PARTITIONS)
        idle = min(run("idle", "--keyed").seconds for _ in range(2))
        key_bytes = _fill(site, case.values(True, records))
        rounds = [(run(f"plain-{turn}"), run("keyed", "--keyed")) for turn in range(3)]
        facts = site.inspect("--model", "keyed")
        assert (facts["records"], facts["updates"]) == (facts["keys"], records - facts["keys"])
        site.admin.delete_topics([site.topic("labeled"), site.topic("rejected")])

    plain, keyed = (
        statistics.median(c.seconds for c in costs) for costs in zip(*rounds, strict=True)
    )
    rate, unkeyed = records / (keyed - idle), records / (plain - idle)
    show(
        f"learn {records:,} words",
        f"{rate:,.0f}/s; {rate / unkeyed:.0%} of {unkeyed:,.0f}/s unkeyed",
    )
    show(f"restart with {facts['keys']:,} keys", f"{keyed:.1f} s, from launch to exit")
    grown = statistics.median(ours.megabytes - theirs.megabytes for theirs, ours in rounds) * 1e6
    fields = statistics.mean(len((x["text"] + x["label"]).encode()) for x in case.train)
    own = key_bytes / facts["keys"] + fields
    show("bytes a key, at the peak", f"{grown / facts['keys'] - own:.0f} beyond its own {own:.0f}")


def _fill(site, values):
    """Returns the bytes of all the distinct keys."""
    rng, topic, keys, size = random.Random(0), site.topic("labeled"), 0, 0
    producer = Producer({"bootstrap.servers": site.bootstrap, "queue.buffering.max.messages": 0})
    for number, value in enumerate(values):
        key = rng.randrange(keys) if number % 5 == 4 else keys
        producer.produce(topic, value, encoded := b"%d" % key, key % _PARTITIONS)
        if key == keys:
            keys, size = keys + 1, size + len(encoded)
        if number % 1_000_000 == 0:
            producer.flush()
    assert producer.flush(120) == 0
    return size
