"""The same table as a frame of pandas, Polars and Arrow."""

import time

import numpy as np
import polars as pl
import pyarrow as pa

from scripts.benchmarks.bench import compare, repeated
from stream_nb import NaiveBayes


def beside_pandas(bench):
    """Records for each second of processor time, in the best of five runs."""
    count, random = bench.sized(200_000), np.random.default_rng(0)
    texts, labels = map(list, zip(*repeated(bench.words[0], count), strict=True))
    columns = {
        "text": {"text": texts},
        "tokens": {"tokens": list(map(list, texts))},
        "category": {name: random.choice(list("abcdefgh"), count) for name in "abc"},
        "number": {name: random.random(count) for name in "abc"},
    }
    for kind, fields in columns.items():
        table = pa.table(fields | {"label": labels})
        pandas = table.to_pandas()
        if kind == "tokens":
            pandas["tokens"] = fields["tokens"]  # lists, which are quicker to read than arrays
        frames = {"pandas": pandas, "Polars": pl.from_arrow(table), "Arrow": table}
        rates = dict.fromkeys(frames, 0.0)
        for name in list(frames) * 5:
            model, began = NaiveBayes(**{kind: list(fields)}), time.process_time()
            model.learn_many(frames[name])
            rates[name] = max(rates[name], count / (time.process_time() - began))
        for name in "Polars", "Arrow":
            compare(f"learn {kind}, {name} beside pandas", rates[name], rates["pandas"])
