"""Self-weighting beside textbook scoring, on texts shorter or longer than those learned."""

import random
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from rich.console import Console
from rich.table import Table

from scripts.benchmarks import datasets
from scripts.benchmarks.datasets import Examples
from stream_nb import NaiveBayes

NAMES = ("thuocl", *datasets.SENTENCES, "trec50", "banking77", "korean", "reviews")
_ASKED = 3000


def cut(examples: Examples, words: int, anywhere: bool = False) -> Examples:
    """The first words of each text, or a run from anywhere in it. A Han character is a word."""
    rng, pieces = random.Random(0), []
    for text, label in examples:
        is_han = "一" <= text[0] <= "鿿"
        tokens = list(text) if is_han else text.split()
        start = rng.randint(0, max(len(tokens) - words, 0)) if anywhere else 0
        pieces.append((("" if is_han else " ").join(tokens[start : start + words]), label))
    return pieces


def joined(examples: Examples, count: int) -> Examples:
    """Each class's texts, `count` at a time."""
    return [
        (" ".join(texts[start : start + count]), label)
        for label, texts in _by_label(examples).items()
        for start in range(0, len(texts), count)
    ]


def extended(examples: Examples, count: int) -> Examples:
    """Each text with others of its class, so that there are no fewer texts to test on."""
    rng, texts = random.Random(0), _by_label(examples)
    return [(" ".join([x, *rng.choices(texts[y], k=count - 1)]), y) for x, y in examples]


def _by_label(examples: Examples) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for text, label in examples:
        texts[label].append(text)
    return texts


def taught(examples: Examples, **options: str) -> NaiveBayes:
    model = NaiveBayes(**options)
    model.learn_many(*zip(*examples, strict=True))
    return model


def accuracy(model: NaiveBayes, examples: Examples) -> float:
    texts, labels = zip(*examples, strict=True)
    return 100 * float(np.mean(np.array(model.predict_many(texts)) == labels))


def gains(train: Examples, asked: dict[str, Examples]) -> dict[str, float]:
    """How many points `auto` is above `off`."""
    auto, off = taught(train), taught(train, weighting="off")
    return {name: accuracy(auto, each) - accuracy(off, each) for name, each in asked.items()}


def questions(test: Examples, long: bool = False) -> dict[str, Examples]:
    """`long` texts are cut at more lengths, and joined at fewer."""
    test = random.Random(0).sample(test, min(len(test), _ASKED))
    return (
        {"whole": test}
        | {f"first {n}": cut(test, n) for n in (1, 2, 3, 4, 5, 8, *(30, 100) * long)}
        | {f"any {n}": cut(test * (4 if long else 1), n, anywhere=True) for n in (1, 3, 8)}
        | {f"{n} joined": extended(test[:1500], n) for n in ((2, 4) if long else (2, 3, 8, 32))}
    )


def _trainings(train: Examples, long: bool) -> Iterator[tuple[str, Examples]]:
    yield "whole", train
    yield "first 3", cut(train, 3)
    for count in () if long else (3, 20):
        yield f"{count} joined", joined(train, count)


def main(bench):
    table = Table("data", "learned", "asked whole", "at worst", "asked", "past -2")
    table.title = "Points of accuracy that self-weighting gains"
    for name in (name for name in NAMES if bench.match in name):
        (train, test), long = datasets.texts(bench.data, name), name == "reviews"
        asked = questions(test, long)
        if long:
            asked["mr"] = datasets.texts(bench.data, "mr")[1]
        for learned, examples in _trainings(train, long):
            found = gains(examples, asked)
            worst, harmed = min(found, key=found.get), sum(gain < -2 for gain in found.values())
            cells = (
                f"{found['whole']:+.1f}",
                f"{found[worst]:+.1f}",
                worst,
                f"{harmed}/{len(found)}",
            )
            table.add_row(name, learned, *cells)
    Console().print(table)
