"""The Python class, beside Vowpal Wabbit, River and scikit-learn."""

import re
from pathlib import Path

import numpy as np
from river import naive_bayes
from vowpalwabbit import Workspace

from scripts.benchmarks import cases
from scripts.benchmarks.bench import compare, repeated, seconds_of
from scripts.benchmarks.peers import Pipeline
from stream_nb import NaiveBayes

_ROUNDS = 7  # beside Vowpal Wabbit, whose speed can double from one run to the next
_TOKEN = re.compile(r"[\u4e00-\u9fff]|\w+|[^\w\s]")


def beside_peers(bench):
    for name, parts, count in (
        ("words", bench.words, 1_000_000),
        ("sentences", bench.sentences, 200_000),
    ):
        train, test = (list(repeated(part, bench.sized(count))) for part in parts)
        _many(bench, name, train, [x for x, _ in test])
        _one(name, parts[0][:30_000], [x for x, _ in parts[1][:5_000]])


def kinds(bench):
    for case in cases.kinds(bench):
        if bench.match not in case.name:
            continue
        count = bench.sized(case.records // 5)
        train, test = list(repeated(case.train, count)), list(repeated(case.test, count))
        labels = [record["label"] for record in train]
        scoring = {case.options[0][2:].replace("-", "_"): case.options[1]} if case.options else {}
        options = scoring | {case.option_kind: list(case.fields)}
        _load_kernels(NaiveBayes(**options), train, labels)
        peer = Pipeline(None, case.kind, case.fields, set(labels))
        _beside_scikit_learn(case, NaiveBayes(**options), peer, train, labels, test)


def _load_kernels(model, records, labels):
    """Start-up has its own suite, and a peer's imports are not timed either."""
    model.learn_many(records[:200], labels[:200])
    model.merge(model).predict_many(records[:200])


def _beside_scikit_learn(case, model, peer, train, labels, test):
    ours = seconds_of(lambda: (model.learn_many(train, labels), model.reweigh()))
    theirs = seconds_of(lambda: peer.model.fit(peer.vectorise(train), labels))
    compare(f"learn_many {case.name}", len(train) / ours, len(train) / theirs)
    ours = seconds_of(lambda: model.predict_many(test))
    theirs = seconds_of(lambda: peer.model.predict(peer.vectorise(test)))
    compare(f"predict_many {case.name}", len(test) / ours, len(test) / theirs)


def _many(bench, name, train, test):
    """Vowpal Wabbit reads files that are already tokenised; our time includes the weights."""
    texts, labels = map(list, zip(*train, strict=True))
    index = {label: at + 1 for at, label in enumerate(sorted(set(labels)))}
    learned, asked, saved = (bench.folder / f"{name}.{part}" for part in ("train", "test", "vw"))
    _write(learned, ((index[y], x) for x, y in train))
    _write(asked, (("", x) for x in test))
    _load_kernels(NaiveBayes(), texts, labels)

    def one_round():
        model = NaiveBayes()
        return (
            seconds_of(lambda: (model.learn_many(texts, labels), model.reweigh())),
            _vowpal(f"-d {learned} --oaa {len(index)} --ngram 3 -b 22 -f {saved}"),
            seconds_of(lambda: model.predict_many(test)),
            _vowpal(f"-d {asked} -t -i {saved} -p {asked}.out"),
        )

    seconds = np.array([one_round() for _ in range(_ROUNDS)]).T.reshape(2, 2, -1)
    assert len(Path(f"{asked}.out").read_text().splitlines()) == len(test)
    for step, (ours, theirs) in zip(("learn", "predict"), len(test) / seconds, strict=True):
        ratios = ours / theirs
        note = f"first round {ratios[0]:.1f}x; {min(ratios):.1f}x to {max(ratios):.1f}x"
        compare(f"{step}_many {name}, Vowpal Wabbit", np.median(ours), np.median(theirs), note)


def _write(path, examples):
    safe = str.maketrans(":|", ";/")
    path.write_text(
        "".join(f"{y} | {' '.join(_TOKEN.findall(x.translate(safe)))}\n" for y, x in examples)
    )


def _vowpal(arguments):
    return seconds_of(lambda: Workspace(f"{arguments} --quiet").finish())


def _one(name, train, test):
    """River counts unigrams and bigrams, which is less than we do."""

    def bag(text):
        tokens, counts = _TOKEN.findall(text.lower()), {}
        for token in (*tokens, *zip(tokens, tokens[1:])):  # noqa: B905, RUF007
            counts[token] = counts.get(token, 0) + 1
        return counts

    def rates(model, prepare):
        def learn():
            for x, y in train:
                model.learn_one(prepare(x), y)
            model.predict_one(prepare(test[0]))  # so that queued work and the weights count

        def alternate():
            for x, y in train[:5_000]:
                model.predict_one(x := prepare(x))
                model.learn_one(x, y)

        return (
            len(train) / seconds_of(learn),
            len(test) / seconds_of(lambda: [model.predict_one(prepare(x)) for x in test]),
            5_000 / seconds_of(alternate),
        )

    both = rates(NaiveBayes(), str), rates(naive_bayes.MultinomialNB(alpha=0.2), bag)
    for step, *pair in zip(("learn_one", "predict_one", "both in turn"), *both, strict=True):
        compare(f"{step} {name}, River", *pair)
