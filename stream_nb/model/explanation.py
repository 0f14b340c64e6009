"""Why a record got its label: signed contributions that add up to the margin."""

from bisect import bisect_right
from typing import TypedDict

import numpy as np

from stream_nb.features.batch import Bags, Features
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import HASH_BITS
from stream_nb.jit import Floats, Ints
from stream_nb.model.joint_explanation import Name, Parts, joint_parts
from stream_nb.model.likelihood import WeightTable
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
    best, record = int(scores.best[row]), features.take(np.array([row]))
    with model.viewed() as view:
        sums, _, (span,) = model.scorer.log_likelihoods(record, view.distributions, view.weights)
        whole = (sums[0, 0] + view.intercepts[span])[view.order]
        if len(shares := model.answer_floods(record, view.order)[1]):
            whole = np.log(shares[0])
        shifts = np.zeros(len(whole)) if scores.shifts is None else scores.shifts
        whole = whole + shifts
        second = int(np.where(np.arange(len(whole)) == best, -np.inf, whole).argmax())
        margin, pair = float(whole[best] - whole[second]), view.order[[best, second]]
        if len(shares):
            parts = [
                Contribution(field=None, family="own labels", feature=None, contribution=margin)
            ]
        else:
            shift = shifts[best] - shifts[second]
            parts = _largest_parts(model, view, record, glossary, span, pair, shift)
    return Explanation(
        label=label, against=scores.classes[second], margin=margin, contributions=parts
    )


def _largest_parts(
    model: Model,
    view: View,
    record: Features,
    glossary: Glossary,
    span: int,
    pair: Ints,
    shift: float,
) -> list[Contribution]:
    """Rank the prior, features, fields and joint parts, and name only those that are shown."""
    fields, families, keys = model.featuriser.fields, model.featuriser.families, record.bags.keys
    weights = WeightTable(np.empty(0, np.int64), view.weights.rows[span, None], view.weights.fitted)
    by_feature = model.scorer.feature_margins(
        record.bags, view.distributions.features, weights, pair
    )
    corrections = np.empty(0, np.int64), np.empty(0)  # the keys of pairs, and their margins
    if correction := view.distributions.correction:
        every_key, margins = correction.margins(record, pair)
        margins *= weights.rows[0, model.scorer.corrected]
        by_feature += margins[: len(keys)]
        corrections = every_key[len(keys) :], margins[len(keys) :]
    owners = (keys >> HASH_BITS) - 1
    in_image = np.array([family.kind == "image" for family in families])[owners]
    by_family = np.bincount(owners[in_image], by_feature[in_image], len(families))
    by_feature[in_image] = 0
    prior = view.intercepts[span, pair[0]] - view.intercepts[span, pair[1]] + shift
    by_field = _field_margins(model, view, record, weights, pair)

    numbers = zip(fields[::-1], record.numbers[0, ::-1].tolist(), strict=False)
    values = {field.name: f"{value:.12g}" for field, value in numbers}

    def name_feature(at: int) -> Name:
        _, field, _, family = families[owners[at]]
        return field, family, glossary.get(int(keys[at]), values.get(field))

    def name_field(at: int) -> Name:
        field, kind = fields[at]
        return field, "Gaussian" if kind == "number" else "absent features", values.get(field)

    groups = [
        Parts(np.array([prior]), lambda _: (None, "prior", None)),
        Parts(by_feature, name_feature),
        Parts(by_family, lambda at: (families[at].field, families[at].name, None)),
        Parts(by_field, name_field),
        *joint_parts(
            model, record, glossary, view.distributions, weights.rows[0], pair, corrections
        ),
    ]
    amounts = np.concatenate([group.amounts for group in groups])
    firsts = np.cumsum([0, *(len(group.amounts) for group in groups)]).tolist()

    def part(at: int) -> Contribution:
        group = bisect_right(firsts, at) - 1
        (field, family, feature), amount = (
            groups[group].name(at - firsts[group]),
            float(amounts[at]),
        )
        return Contribution(field=field, family=family, feature=feature, contribution=amount)

    count, sizes = int(np.count_nonzero(amounts)), np.abs(amounts)
    shown = count if count <= SHOWN else SHOWN - 1
    largest = np.flatnonzero(sizes >= np.partition(sizes, -shown)[-shown])
    largest = largest[np.argsort(-sizes[largest], kind="stable")[:shown]]
    parts = [part(at) for at in largest.tolist()]
    if count > shown:
        rest, more = float(np.delete(amounts, largest).sum()), f"{count - shown} more"
        parts.append(Contribution(field=None, family="rest", feature=more, contribution=rest))
    return parts


def _field_margins(
    model: Model, view: View, record: Features, weights: WeightTable, pair: Ints
) -> Floats:
    """Score each field's Gaussian or absent features as a record of its own."""
    fields, numbers = record.present.shape[1], record.numbers.shape[1]
    pieces = Features(
        Bags.room(fields, 0), np.full((fields, numbers), np.nan), np.diag(record.present[0])
    )
    np.fill_diagonal(pieces.numbers[fields - numbers :], record.numbers[0])
    margins, alone = (
        np.empty(fields),
        view.distributions._replace(together=None, vectors=(), correction=None),
    )
    for some in model.batches(fields):
        sums = model.scorer.log_likelihoods(pieces.part(some), alone, weights)[0][:, 0]
        margins[some] = sums[:, pair[0]] - sums[:, pair[1]]
    return margins
