"""The service's memory while it loads and saves a snapshot of 1 GB on a real S3 server."""

import os
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import psutil

from scripts.benchmarks.bench import show
from stream_nb import NaiveBayes
from stream_nb.features.hashing import HASH_BITS
from stream_nb.model.table import CountBlock, PackedCounts
from tests.support import s3
from tests.support.snapshots import load, save

_KEY, _BLOCK, _CELL_BYTES = "large.msgpack", 1 << 17, 12


def memory(bench):
    (folder := bench.folder / "s3").mkdir()
    url = f"s3://{s3.BUCKET}/{_KEY}"
    with patch.dict(os.environ), s3.keep_from_clouds(), s3.s3_server(folder) as server:
        os.environ.update(s3.variables(server.port))
        save(url, _large_snapshot(bench))
        before = server.client.head(_KEY)
        with bench.site() as site:
            site.create("labeled")
            service = site.start("run", "--only", "learn", "--model", url, "--checkpoint-every", 20)
            loading = _peak(service, lambda: "started" in service.log.read_text())
            time.sleep(2)
            steady = psutil.Process(service.pid).memory_info().rss
            site.produce("labeled", [{"text": "红烧鱼", "label": "food"}])
            saving = _peak(service, lambda: server.client.head(_KEY)["e_tag"] != before["e_tag"])
    show("snapshot; steady memory", f"{before['size'] / 1e6:,.0f} MB; {steady / 1e6:,.0f} MB")
    for name, peak in ("load", loading), ("save", saving):
        show(f"peak during the {name}", f"{peak / 1e6:,.0f} MB, {peak / steady:.2f} times that")


def _large_snapshot(bench):
    """Features with one cell each, which make the largest snapshot for a table's size."""
    model, path, random = NaiveBayes(), bench.folder / "small.msgpack", np.random.default_rng(0)
    model.learn_many(["红烧肉", "数据库"], ["food", "IT"])
    model.save(path)
    small, ones = load(path), np.ones(_BLOCK, np.int8)
    blocks = [
        CountBlock(random.integers(1 << HASH_BITS, 2 << HASH_BITS, _BLOCK), ones, ones, ones, ones)
        for _ in range(bench.sized(10**9) // _CELL_BYTES // _BLOCK + 1)
    ]
    counts = PackedCounts([*small.statistics.counts.blocks, *blocks])
    return replace(small, statistics=small.statistics._replace(counts=counts))


def _peak(service, is_done):
    """The most memory that is resident until then, sampled every 5 ms."""
    process, peak, deadline = psutil.Process(service.pid), 0, time.monotonic() + 600
    while not is_done():
        assert service.poll() is None, service.log.read_text()
        assert time.monotonic() < deadline, service.log.read_text()
        for _ in range(20):
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    return peak
