"""What the evidence on tables costs, beside River's Hoeffding tree and scikit-learn."""

from river.tree import HoeffdingTreeClassifier

from scripts.benchmarks import datasets
from scripts.benchmarks.bench import compare, repeated, seconds_of, show
from scripts.benchmarks.peers import Pipeline
from stream_nb import NaiveBayes

_ROWS = {"elec2": 600_000, "mushroom": 300_000, "letter": 100_000, "spambase": 100_000}
_RIVER_ROWS = 10_000


def main(bench):
    for name in (name for name in _ROWS if bench.match in name):
        (schema, *parts), rows = datasets.load(bench.data, name), bench.sized(_ROWS[name])
        kind, fields = schema.fields[0].kind, schema.names
        as_type = float if kind == "number" else str
        train, test = ([{f: as_type(row[f]) for f in fields} for row in part] for part in parts)
        labels = list(repeated([row["label"] for row in parts[0]], rows))
        data = list(repeated(train, rows)), labels, list(repeated(test, rows))
        peers = {
            "scikit-learn": _scikit_learn(kind, fields, *data),
            "River": _river(kind, fields, *data),
        }
        for pairs in "auto", "off":
            _ours(NaiveBayes(**{kind: fields}, pairs=pairs), *(each[:500] for each in data))
            model, title = NaiveBayes(**{kind: fields}, pairs=pairs), f"{name}, pairs {pairs}"
            rates = _ours(model, *data)
            for peer, theirs in peers.items():
                for step, *both in zip(("learn", "score"), rates, theirs, strict=True):
                    compare(f"{step} {title}, {peer}", *both)
            model.save(path := bench.folder / f"{name}-{pairs}.msgpack")
            show(f"snapshot {title}", f"{path.stat().st_size / 1e6:.1f} MB")


def _ours(model, train, labels, test):
    learning = seconds_of(lambda: (model.learn_many(train, labels), model.reweigh()))
    return len(train) / learning, len(test) / seconds_of(lambda: model.predict_many(test))


def _scikit_learn(kind, fields, train, labels, test):
    peer = Pipeline(None, kind, fields, set(labels))
    learning = seconds_of(lambda: peer.model.fit(peer.vectorise(train), labels))
    scoring = seconds_of(lambda: peer.model.predict(peer.vectorise(test)))
    return len(train) / learning, len(test) / scoring


def _river(kind, fields, *data):
    tree = HoeffdingTreeClassifier(nominal_attributes=fields if kind == "category" else None)
    train, labels, test = (each[:_RIVER_ROWS] for each in data)
    learning = seconds_of(lambda: list(map(tree.learn_one, train, labels, strict=True)))
    return len(train) / learning, len(test) / seconds_of(lambda: list(map(tree.predict_one, test)))
