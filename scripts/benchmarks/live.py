"""A service that keeps running: latency, HTTP, idleness and a soak."""

import contextlib
import http.client as client
import itertools
import multiprocessing
import socket
import statistics
import threading
import time
from functools import partial

import msgspec
import numpy as np
import psutil
from confluent_kafka import Consumer, Producer

from scripts.benchmarks import cases
from scripts.benchmarks.bench import cost_of, new_words, repeated, seconds_of, show
from scripts.benchmarks.throughput import fill
from tests.support.commands import eventually


def latency(bench):
    """From produce to a committed read, with 1,000 records a second on each topic."""
    case, seconds = cases.words(bench, 0), 10 + 20 * bench.scale
    with (
        _service(bench) as (site, _, _),
        _feeding(site, "labeled", case.values(True, 50_000), 1_000, seconds + 5),
    ):
        consumer = Consumer(
            {"bootstrap.servers": site.bootstrap, "group.id": site.topic("watcher")}
            | {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 100}
        )
        consumer.subscribe([site.topic("predictions")])
        producer = Producer({"bootstrap.servers": site.bootstrap, "linger.ms": 0})
        waits, total = [], int(1_000 * seconds)

        def ask():
            for record in _paced(itertools.cycle(case.test), 1_000, seconds):
                value = msgspec.json.encode({"id": time.perf_counter(), **record})
                producer.produce(site.topic("unlabeled"), value)
                producer.poll(0)
            producer.flush()

        threading.Thread(target=ask).start()
        while len(waits) <= total:
            message = consumer.poll(30)
            waits.append(time.perf_counter() - msgspec.json.decode(message.value())["id"])
        consumer.close()
    show("produce to committed prediction", _percentiles(waits[10_000:]))  # once the broker is warm


def http(bench):
    case = cases.words(bench, bench.sized(6_000_000))
    with _service(bench) as (site, port, _):
        connection, waits = client.HTTPConnection("127.0.0.1", port), []
        with _feeding(site, "labeled", case.values(True, 100_000), 100_000, 12):
            time.sleep(2)
            before, began = _ask(connection, case.test[0])["model"], time.perf_counter()
            for record in _paced(iter(case.test), 100, 8):
                waits.append(seconds_of(lambda record=record: _ask(connection, record)))
            rate = (_ask(connection, case.test[0])["model"] - before) / (
                time.perf_counter() - began
            )
        show(f"one /predict while learning {rate:,.0f}/s", _percentiles(waits))
        for size in 100, 10_000:
            seconds = statistics.median(
                seconds_of(lambda n=size: _ask(connection, case.test[:n])) for _ in range(9)
            )
            show(f"/predict of {size:,} words", f"{size / seconds:,.0f}/s")
    with bench.site() as site:
        fill(site, case, "labeled", case.records)
        fill(site, case, "unlabeled", case.records // 2)
        times = {False: [], True: []}
        for turn in range(10):
            times[turn % 2 == 1].append(_working_time(site, turn, scraped=turn % 2 == 1))
        plain, scraped = (statistics.median(times[on]) for on in (False, True))
        show(
            "learn and score; with --http, scraped",
            f"{plain:.2f} s; {scraped:.2f} s ({scraped / plain - 1:+.1%})",
        )


def http_kinds(bench):
    """/predict of one record, and of a megabyte of them, or the 10,000 that a call may hold."""
    for case in cases.kinds(bench):
        if bench.match not in case.name:
            continue
        fitting = 10**6 * 100 // len(msgspec.json.encode(case.test[:100]))
        many = list(repeated(case.test, min(fitting, 10_000)))
        with _service(bench, *case.arguments, case=case) as (_, port, _):
            connection = client.HTTPConnection("127.0.0.1", port)
            one, large = (
                statistics.median(seconds_of(partial(_ask, connection, body)) for body in bodies)
                for bodies in (case.test[:200], [many] * 9)
            )
        show(case.name, f"one in {one * 1000:.2f} ms; {len(many):,} at {len(many) / large:,.0f}/s")


def idle(bench):
    with _service(bench) as (_, _, process):
        time.sleep(5)
        show("an idle service", f"{process.cpu_percent(20):.1f}% of a core")


def soak(bench):
    """Ever-new words on both topics, for 20 minutes."""
    seconds = 1200 * bench.scale
    with (
        _service(bench, "--hash-bits", 16) as (site, port, process),
        _feeding(site, "labeled", 1, 5_000, seconds),
        _feeding(site, "unlabeled", 2, 500, seconds),
    ):
        for tenth in range(1, 11):
            time.sleep(seconds / 10)
            learned = _ask(client.HTTPConnection("127.0.0.1", port), {"text": "a"})["model"]
            state = f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_threads()} threads"
            show(
                f"{tenth * seconds / 600:.0f} min, {learned:,} words",
                f"{state}, {process.num_fds()} handles",
            )


@contextlib.contextmanager
def _service(bench, *options, case=None):
    case = case or cases.words(bench, 0)
    with bench.site() as site:
        fill(site, case, "labeled", len(case.train))
        fill(site, case, "unlabeled", 1)
        port = _free_port()
        process = site.start("run", "--http", port, *options)
        eventually(lambda: site.partitions("predictions") and site.consume("predictions"))
        yield site, port, psutil.Process(process.pid)


def _working_time(site, turn, scraped):
    """A fresh model and group on full topics, less an idle run with the same options."""
    port, done = _free_port(), threading.Event()
    arguments = "run", "--until-idle", "--model", f"{turn}.msgpack", "--group", site.topic(turn)

    def scrape():
        while scraped and not done.wait(1):
            with (
                contextlib.suppress(OSError),
                contextlib.closing(client.HTTPConnection("127.0.0.1", port)) as connection,
            ):
                connection.request("GET", "/metrics")
                connection.getresponse().read()

    threading.Thread(target=scrape).start()
    busy, idle = (
        cost_of(lambda: site.start(*arguments, *["--http", port] * scraped)) for _ in range(2)
    )
    done.set()
    return busy.seconds - idle.seconds


@contextlib.contextmanager
def _feeding(site, role, values, rate, seconds):
    """Produce from another process. `values` are cycled, or else are a seed for new words."""
    values = values if isinstance(values, int) else list(values)
    arguments = site.bootstrap, site.topic(role), values, rate, seconds
    process = multiprocessing.get_context("spawn").Process(target=_feed, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _feed(bootstrap, topic, values, rate, seconds):
    producer = Producer({"bootstrap.servers": bootstrap})
    if isinstance(values, int):
        words = enumerate(new_words(values))
        source = (msgspec.json.encode({"text": word, "label": at % 5}) for at, word in words)
    else:
        source = itertools.cycle(values)
    for at, value in enumerate(_paced(source, rate, seconds)):
        producer.produce(topic, value)
        if not at % 1000:
            producer.poll(0)
    producer.flush()


def _paced(items, rate, seconds):
    began = time.perf_counter()
    for at, item in enumerate(itertools.islice(items, int(rate * seconds))):
        if (early := began + at / rate - time.perf_counter()) > 0:
            time.sleep(max(early, 0.001))
        yield item


def _ask(connection, body):
    headers = {"Content-Type": "application/json"}
    connection.request("POST", "/predict", msgspec.json.encode(body), headers)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return msgspec.json.decode(response.read())


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _percentiles(seconds):
    return "median {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(seconds, [50, 99]) * 1000)
