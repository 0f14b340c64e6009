import random

import msgspec

from stream_nb.jobs.evaluate import Experiment, evaluate
from stream_nb.sources import Rows


def batches(records, size=50):
    def read():
        for start in range(0, len(records), size):
            some = records[start : start + size]
            jsonl = msgspec.json.Encoder().encode_lines(some)
            yield Rows(jsonl, "words.jsonl, line ", range(start + 1, start + 1 + len(some)))

    return read


def evaluated(train, test=None, size=50, **settings):
    given = None if test is None else batches(test, size)
    return evaluate(Experiment(**settings), batches(train, size), given)


def records(*pairs):
    return [{"text": text, "label": label} for text, label in pairs]


def noisy(count, labels=("a", "b", "c"), seed=0):
    """Distinct sentences whose words hint at their label."""
    rng, made = random.Random(seed), {}
    while len(made) < count:
        at = rng.randrange(len(labels))
        words = [f"w{round(rng.gauss(8 * at, 9))}" for _ in range(4)]
        made[" ".join(words)] = labels[at]
    return records(*made.items())
