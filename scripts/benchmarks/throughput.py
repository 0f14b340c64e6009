"""Records a second through Kafka: the time of `run --until-idle`, less that of an idle run."""

import itertools
import statistics

from confluent_kafka import Consumer, TopicPartition

from scripts.benchmarks import cases
from scripts.benchmarks.bench import compare, cost_of, show
from scripts.benchmarks.peers import Pipeline
from scripts.benchmarks.schemas import CODECS


def headline(bench):
    """Three rounds, as the broker too needs warming; each figure is the median."""
    case = cases.words(bench, 3_000_000)
    rounds = [_measure(bench, case, 1.0) for _ in range(3)]
    for step, name in enumerate(("learn", "score")):
        ours, theirs, megabytes = zip(*(each[step] for each in rounds), strict=True)
        note = f"{max(megabytes):.0f} MB; ours {min(ours):,.0f} to {max(ours):,.0f}"
        compare(f"{name} 3M words", statistics.median(ours), statistics.median(theirs), note)


def wide(bench):
    for case in itertools.chain(cases.kinds(bench), cases.transports(bench)):
        if bench.match in case.name:
            results = _measure(bench, case, 0.2)
            for name, (ours, theirs, megabytes) in zip(("learn", "score"), results, strict=True):
                compare(f"{name} {case.name}", ours, theirs, f"{megabytes:.0f} MB")


def weighting(bench):
    """What self-weighting costs: alternating runs on fresh models, start-up included."""
    case = cases.words(bench, bench.sized(3_000_000))
    with bench.site() as site:
        for step, role in ("learn", "labeled"), ("score", "unlabeled"):
            fill(site, case, role, case.records)
            seconds = {"auto": [], "off": []}
            for turn, mode in enumerate([*seconds] * 7):
                own = "--model", f"{turn}.msgpack", "--group", site.topic(f"{step}-{turn}")
                arguments = "run", "--until-idle", "--weighting", mode, *own
                seconds[mode].append(cost_of(lambda a=arguments: site.start(*a)).seconds)
            on, off = map(statistics.median, seconds.values())
            show(f"{step}, weighting on and off", f"{on:.2f} s; {off:.2f} s ({on / off - 1:+.1%})")


def replay(bench):
    count = bench.sized(30_000_000)
    with bench.site() as site:
        site.create("labeled", 1)
        fill(site, cases.words(bench, count), "labeled", count)
        for workers in 1, 2:
            arguments = "replay", "--force", "--workers", workers
            seconds = min(cost_of(lambda a=arguments: site.start(*a)).seconds for _ in range(2))
            show(f"{count:,} words in one partition, {workers} at work", f"{seconds:.1f} s")


def fill(site, case, role, count):
    values = case.values(role == "labeled", count)
    while some := list(itertools.islice(values, 1_000_000)):
        site.produce(role, some, case.producer, **case.extras)


def _measure(bench, case, peer_share):
    """(ours, the peer's, our megabytes) for learning, then for scoring."""
    count, results = bench.sized(case.records), []
    with bench.site() as site:
        classes = {record["label"] for record in case.train}
        peer = Pipeline(site, case.kind, case.fields, classes, case.format)
        for role in "labeled", "unlabeled", "predictions", "rejected":
            site.create(role, case.partitions)

        registry = ["--schema-registry", bench.registry] if case.format in CODECS else []

        def run():
            return cost_of(lambda: site.start("run", "--until-idle", *case.arguments, *registry))

        for role, theirs in ("labeled", peer.learn), ("unlabeled", peer.score):
            fill(site, case, role, count)
            busy = run()
            idle = min(run().seconds for _ in range(2))
            ours = count / (busy.seconds - idle)
            results.append((ours, theirs(int(count * peer_share)), busy.megabytes))
        _check(site, case, count)
        site.admin.delete_topics(
            [
                site.topic(role)
                for role in ("labeled", "unlabeled", "predictions", "rejected", "peer")
            ]
        )
    return results


def _check(site, case, count):
    """A fast run counts only if it did the work."""
    good = count * (1 - case.bad) * (0.9 if case.bad else 1)
    assert site.inspect()["records"] >= good
    consumer = Consumer({"bootstrap.servers": site.bootstrap, "group.id": site.name})
    places = [TopicPartition(site.topic("unlabeled"), p) for p in range(case.partitions)]
    assert sum(max(place.offset, 0) for place in consumer.committed(places, 30)) == count
    places = [TopicPartition(site.topic("predictions"), p) for p in range(case.partitions)]
    assert sum(consumer.get_watermark_offsets(place, 30)[1] for place in places) >= good
    consumer.close()
