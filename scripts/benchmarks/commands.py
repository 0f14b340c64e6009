"""Commands with no broker: start-up, and each source at two sizes."""

import base64
import csv
import io
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import h5py
import msgspec
import numpy as np
from PIL import Image

from scripts.benchmarks import datasets
from scripts.benchmarks.bench import cost_of, repeated, seconds_of, show
from tests.support.commands import COMMAND, stream_nb


def start(bench):
    stream_nb("train", *_lines(bench.folder / "start", bench.words[0]), cwd=bench.folder)
    for name, arguments in ("--help", ["--help"]), ("predict of one word", ["predict"]):
        best = min(
            seconds_of(lambda a=arguments: stream_nb(*a, cwd=bench.folder, input="红烧\n"))
            for _ in range(5)
        )
        show(name, f"{best:.2f} s")
    cold = os.environ | {"STREAM_NB_CACHE": str(bench.folder / "cold")}
    command = [sys.executable, "-m", "stream_nb.service.warmup"]
    show(
        "compiling every kernel",
        f"{seconds_of(lambda: subprocess.run(command, env=cold, check=True)):.1f} s",
    )


def sources(bench):
    images = [(base64.b64decode(x), y) for x, y in datasets.eurosat(bench.data)[0]]
    writers = [(each, bench.words[0], 300_000) for each in (_lines, _csv, _json_lines, _sqlite)]
    for write, examples, usual in [*writers, (_folder, images, 2_000), (_hdf5, images, 2_000)]:
        for count in bench.sized(usual), bench.sized(10 * usual):
            stem = bench.folder / f"{write.__name__[1:]}-{count}"
            source = [*write(stem, repeated(examples, count)), "--model", f"{stem}.msgpack"]
            costs = {command: _cost(command, source) for command in ("train", "predict")}
            parts = [
                f"{name} {count / c.seconds:,.0f}/s in {c.megabytes:.0f} MB"
                for name, c in costs.items()
            ]
            show(f"{write.__name__[1:]}, {count:,} records", "; ".join(parts))


def _cost(command, arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return cost_of(lambda: subprocess.Popen([*COMMAND, command, *arguments], **quiet))


def _lines(stem, examples):
    stem.with_suffix(".txt").write_text("".join(f"{x}\t{y}\n" for x, y in examples))
    return [f"{stem}.txt"]


def _csv(stem, examples):
    with stem.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *examples])
    return [f"{stem}.csv"]


def _json_lines(stem, examples):
    records = [{"text": x, "label": y} for x, y in examples]
    stem.with_suffix(".jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
    return [f"{stem}.jsonl"]


def _sqlite(stem, examples):
    with closing(sqlite3.connect(f"{stem}.db")) as database, database:
        database.execute("create table words (text, label)")
        database.executemany("insert into words values (?, ?)", examples)
    return [f"sqlite:///{stem}.db", "--query", "select * from words"]


def _folder(stem, examples):
    for at, (image, label) in enumerate(examples):
        (stem / label).mkdir(parents=True, exist_ok=True)
        (stem / label / f"{at}.jpg").write_bytes(image)
    return [str(stem)]


def _hdf5(stem, examples):
    arrays = {}
    for image, label in examples:
        arrays.setdefault(label, []).append(np.asarray(Image.open(io.BytesIO(image))))
    with h5py.File(f"{stem}.h5", "w") as file:
        file.update({label: np.stack(images) for label, images in arrays.items()})
    return [f"{stem}.h5"]
