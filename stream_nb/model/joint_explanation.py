"""The parts of an explanation that several fields, or a vector's elements, give together."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.features import descriptor, pairs
from stream_nb.features.batch import Features
from stream_nb.features.featuriser import Family
from stream_nb.features.glossary import Glossary
from stream_nb.features.hashing import HASH_BITS
from stream_nb.features.pairs import PairLayout
from stream_nb.jit import Floats, Ints
from stream_nb.model.covariance import JointGaussians
from stream_nb.model.model import Model
from stream_nb.model.scorer import Distributions

_NAMED_NUMBERS = 3

type Name = tuple[str | None, str, str | None]  # a contribution's field, family and feature


class Parts(NamedTuple):
    amounts: Floats
    name: Callable[[int], Name]  # of one of them, worked out only if it is shown


def joint_parts(
    model: Model,
    record: Features,
    glossary: Glossary,
    distributions: Distributions,
    weights: Floats,
    classes: Ints,
    corrections: tuple[Ints, Floats],
) -> Iterator[Parts]:
    """What they add to the log odds of two classes, with these weights of the components.

    `corrections` are the keys of the record's pairs, and what the correction adds for each.
    """
    scorer = model.scorer
    for at, discriminant, (vector,) in zip(
        scorer.vectors, distributions.vectors, record.vectors, strict=True
    ):
        if vector.any() and len(vector) == len(discriminant.centre):
            yield _vector(scorer.families[at], weights[at] * discriminant.margins(vector, classes))
    if together := distributions.together:
        yield _numbers(model, record, together.only(classes), weights[scorer.together])
    if model.statistics.pairs:
        interactions, (keys, corrected) = scorer.interactions(), corrections
        places, terms = interactions.terms_by_pair(record)
        margins = (terms[:, :, classes[0]] - terms[:, :, classes[1]]) @ weights[scorer.pairs]
        places = np.concatenate([places, interactions.layout.places(keys)])
        by_place = np.bincount(places, np.concatenate([margins, corrected]))
        yield _pairs(model, record, glossary, interactions.layout, by_place)


def _vector(family: Family, margins: Floats) -> Parts:
    """A part for each thing that an image's descriptor describes; a user's vector is one part."""
    if family.kind == "vector":
        return Parts(margins.sum(keepdims=True), lambda _: (family.field, family.name, None))
    names, firsts = list(descriptor.PARTS), np.cumsum([0, *descriptor.PARTS.values()])[:-1]
    amounts = np.add.reduceat(margins, firsts)
    return Parts(amounts, lambda at: (family.field, family.name, names[at]))


def _numbers(model: Model, record: Features, gaussians: JointGaussians, weights: Floats) -> Parts:
    """One part, named after the numbers whose absence would change it most."""
    (values,) = record.numbers

    def margins(numbers: Floats) -> Floats:
        terms = weights @ gaussians.terms(numbers)
        return terms[:, 0] - terms[:, 1]

    def name(_: int) -> Name:
        without_each = margins(np.where(np.eye(len(values), dtype=bool), np.nan, values))
        losses, fields = np.abs(without_each - whole), model.featuriser.fields[-len(values) :]
        most = np.argsort(-losses, kind="stable")[:_NAMED_NUMBERS]
        named = [f"{fields[at].name} {values[at]:.12g}" for at in most if not np.isnan(values[at])]
        return None, "numbers together", ", ".join(named)

    return Parts(whole := margins(record.numbers), name)


def _pairs(
    model: Model, record: Features, glossary: Glossary, layout: PairLayout, by_place: Floats
) -> Parts:
    """A part for each pair of fields, over all resolutions."""

    def describe(column: int) -> tuple[str, str]:
        if (from_end := column - layout.columns) >= -record.numbers.shape[1]:
            return model.featuriser.fields[from_end].name, f"{record.numbers[0, from_end]:.12g}"
        family, keys = layout.first_category + column, record.bags.keys
        (key,) = keys[(keys >> HASH_BITS) - 1 == family].tolist()
        return model.featuriser.families[family].field, glossary.get(key) or ""

    def name(place: int) -> Name:
        if place < layout.columns:
            field, value = describe(place)
            return field, "correction", value
        fields, values = zip(
            describe(layout.left[place]), describe(layout.right[place]), strict=True
        )
        return " & ".join(dict.fromkeys(fields)), pairs.FAMILY, " & ".join(values)

    return Parts(by_place, name)
