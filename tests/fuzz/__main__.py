"""Runs a fuzzer with numba's bounds checks on, and prints what became of its cases."""

import argparse
import faulthandler
import itertools
import json
import logging
import os
import sys
import time
import traceback
import warnings
from collections import Counter
from importlib import import_module
from random import Random

os.environ |= {"NUMBA_BOUNDSCHECK": "1", "OPENBLAS_NUM_THREADS": "1"}  # read at import


def require_bounds_checks():
    """A kernel, and a function inlined in one, must each be stopped at the end of an array."""
    import numpy as np

    from stream_nb.formats.batch import TABLE_ROWS
    from stream_nb.kafka import wire

    data, batch = np.zeros(16, np.uint8), np.zeros((1, wire.BATCH_COLUMNS), np.int64)
    batch[0, [wire.START, wire.END, wire.COUNT]] = 8, 16, 1
    for past_the_end in ((data[:8], batch), (data, batch[:, :2])):
        try:
            wire.list_records(*past_the_end, np.zeros((TABLE_ROWS, 1), np.int64))
        except IndexError:
            continue
        sys.exit("a read past the end of an array was not caught")


def main():
    parser = argparse.ArgumentParser("scripts/fuzz", description=__doc__)
    parser.add_argument("reader", choices=["avro", "batches", "paths", "protobuf", "snapshots"])
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the next adds one")
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seconds", type=float, default=600, help="stop after this long")
    options = parser.parse_args()
    faulthandler.enable()
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)  # numpy's only sign of an impossible count
    require_bounds_checks()
    case = import_module(f"tests.fuzz.{options.reader}").case
    counts, faults = Counter(cases=0, faults=0), set()
    deadline = time.monotonic() + options.seconds
    for seed in itertools.islice(itertools.count(options.seed), options.cases):
        faulthandler.dump_traceback_later(240, exit=True)  # a kernel that loops hears no signal
        counts["cases"] += 1
        try:
            counts.update(case(Random(seed)))
        except Exception as error:
            counts["faults"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (fault := (type(error), frame.filename, frame.lineno)) not in faults:
                faults.add(fault)
                print(f"--seed {seed} --cases 1", traceback.format_exc(), file=sys.stderr)
        if time.monotonic() > deadline:
            break
    print(json.dumps(counts))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
