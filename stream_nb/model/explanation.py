"""Why a record got its label: signed contributions that add up to the margin."""

from collections import defaultdict
from typing import TypedDict

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import HASH_BITS
from stream_nb.jit import Floats
from stream_nb.model.model import Model, Scores, View

SHOWN = 12


class Contribution(TypedDict):
    field: str | None
    family: str
    feature: str | None
    contribution: float


class Explanation(TypedDict):
    label: str
    against: str | None  # the runner-up
    margin: float  # the natural log of the odds between the two
    contributions: list[Contribution]


def explain(
    model: Model, features: Features, glossary: Glossary, scores: Scores, row: int
) -> Explanation | None:
    """Explain one of `scores`, which must come from the view that the caller still holds."""
    if scores.best[row] < 0:
        return None
    label = scores.classes[scores.best[row]]
    if len(scores.classes) == 1:
        return Explanation(label=label, against=None, margin=0.0, contributions=[])
    with model.viewed() as view:
        record = features.take(np.array([row]))
        whole = _log_likelihoods(model, view, record)[0] + view.intercepts
        ranking = whole[view.coefficients.order]
        ranking[scores.best[row]] = -np.inf
        pair = view.coefficients.order[[scores.best[row], ranking.argmax()]]
        parts = _parts(model, view, record, glossary, pair.tolist())
    margin = float(whole[pair[0]] - whole[pair[1]])
    ranked = sorted((part for part in parts.items() if part[1]), key=lambda part: -abs(part[1]))
    if len(ranked) > SHOWN:
        rest = sum(amount for _, amount in ranked[SHOWN - 1 :])
        ranked[SHOWN - 1 :] = [((None, "rest", f"{len(ranked) - SHOWN + 1} more"), rest)]
    return Explanation(
        label=label,
        against=scores.classes[int(ranking.argmax())],
        margin=margin,
        contributions=[
            Contribution(field=field, family=family, feature=feature, contribution=amount)
            for (field, family, feature), amount in ranked
        ],
    )


def _log_likelihoods(model: Model, view: View, features: Features) -> Floats:
    weights = view.coefficients.weights
    return model.scorer.log_likelihoods(features, view.distributions, weights)[0][:, 0]


def _parts(
    model: Model, view: View, record: Features, glossary: Glossary, pair: list[int]
) -> dict[tuple[str | None, str, str | None], float]:
    """Score each feature, number and field's absences as a record of its own."""
    fields, families = model.featuriser.fields, model.featuriser.families
    keys, numbers = record.bags.keys, record.numbers.shape[1]
    rows = len(keys) + len(fields)
    pieces = Features(
        Bags(np.minimum(np.arange(rows + 1), len(keys)), keys, record.bags.counts),
        np.full((rows, numbers), np.nan),
        np.zeros((rows, len(fields)), np.bool_),
    )
    np.fill_diagonal(pieces.present[len(keys) :], record.present[0])
    np.fill_diagonal(pieces.numbers[rows - numbers :], record.numbers[0])
    margins: list[float] = []
    for some in model.batches(rows):
        logits = _log_likelihoods(model, view, pieces.part(some))
        margins += (logits[:, pair[0]] - logits[:, pair[1]]).tolist()

    values = dict(zip(fields[len(fields) - numbers :], record.numbers[0].tolist(), strict=True))
    shown = {field.name: f"{value:.12g}" for field, value in values.items()}
    names: list[tuple[str | None, str, str | None]] = []
    for key in keys.tolist():
        family = families[(key >> HASH_BITS) - 1]
        names.append((family.field, family.name, glossary.get(key, shown.get(family.field))))
    names += [
        (name, "Gaussian" if kind == "number" else "absent features", shown.get(name))
        for name, kind in fields
    ]
    parts: dict[tuple[str | None, str, str | None], float] = defaultdict(float)
    parts[None, "prior", None] = float(view.intercepts[pair[0]] - view.intercepts[pair[1]])
    for name, margin in zip(names, margins, strict=True):
        parts[name] += margin
    return parts
