"""The weights and biases that apply to a record, which depend on its length.

A fit holds for inputs like those that it was made on. Its biases, for one, offset errors that grow
with a text's length, and they would outvote a much shorter text. So toward either end of the
sample's lengths the score passes from the fitted one to the textbook's, and beyond them the label
is the textbook's:

    score = trust * fitted score + (1 - trust) * textbook score / temperature

The temperature was fitted for the median length. Like a standard deviation, it grows with the
square root of the length. A length is a number of distinct features. Fields that are not text keep
their fitted weights at any length.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.jit import Floats, Ints
from stream_nb.model.likelihood import WeightTable
from stream_nb.model.scorer import Scorer
from stream_nb.settings import ScoringOptions

_QUANTILES = 0.01, 0.035, 0.06, 0.5, 0.85, 0.92, 0.98
_TRUST = 0, 0, 0, 0, 1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0, 0, 0, 0  # for each range of lengths
_STEPS = 4.0 ** np.arange(1, 5)  # the ranges beyond the quantiles, as multiples of the last


class Weights(NamedTuple):
    """The result of a fit. Snapshots store these values by position."""

    scoring: ScoringOptions
    records: int  # in the model that they were fitted to
    components: list[float] | None  # None is textbook
    biases: dict[str, float]
    lengths: tuple[int, ...] = ()  # as `length_quantiles` gives them; without, any is trusted
    temperature: float = 1.0
    floods: tuple[int, ...] = ()  # their identities
    flood_copies: int = 1  # that are scored

    def only_of(self, classes: list[str], inputs: Ints) -> Weights:
        """Without any class or flood that has been erased since the fit."""
        biases = {name: self.biases[name] for name in sorted(self.biases.keys() & classes)}
        floods = tuple(each for each in self.floods if each in inputs)
        return self._replace(biases=biases, floods=floods)

    def use(self, components: Ints) -> bool:
        return bool(self.components and any(self.components[at] for at in components))

    def suit(self, scorer: Scorer) -> bool:
        """Kernels index the weights unchecked, so any of another shape must be fitted afresh."""
        components = len(self.components or ()) in (0, len(scorer.textbook_weights))
        return components and len(self.lengths) in (0, len(_QUANTILES))


class Coefficients(NamedTuple):
    """The terms of `scorer`'s formula, for each range of lengths."""

    weights: WeightTable
    prior_weights: Floats  # [range, 1]
    biases: Floats  # [range, class]

    @classmethod
    def of(cls, fitted: Weights | None, scorer: Scorer) -> Coefficients:
        classes, textbook = scorer.statistics.classes, scorer.textbook_weights
        if not fitted or not fitted.components:
            table = WeightTable(np.empty(0, np.int64), textbook[None], False)
            return cls(table, np.ones((1, 1)), np.zeros((1, len(classes))))
        bounds, trust, tempered = np.empty(0, np.int64), np.ones((1, 1)), np.zeros((1, 1))
        if fitted.lengths:
            bounds, temperatures = _ranges(fitted.lengths, fitted.temperature)
            trust = np.array(_TRUST)[:, None]
            tempered = (1 - trust) / temperatures[:, None]
        of_text = [family.kind in ("text", "tokens", "correction") for family in scorer.families]
        faded = trust * fitted.components + tempered * textbook
        table = WeightTable(bounds, np.where(of_text, faded, fitted.components), True)
        biases = trust * [fitted.biases.get(name, 0.0) for name in classes]
        return cls(table, trust + tempered, biases)

    def intercepts(self, log_prior: Floats) -> Floats:
        """[range, class] -> the part of a score that no feature gives."""
        return self.prior_weights * log_prior + self.biases


def length_quantiles(lengths: Ints) -> tuple[int, ...]:
    return tuple(np.quantile(lengths, _QUANTILES, method="nearest").tolist())


def _ranges(quantiles: tuple[int, ...], temperature: float) -> tuple[Ints, Floats]:
    """The lengths at which a new range starts, and the temperature in the middle of each."""
    short, median, long = np.array(quantiles[:3]), quantiles[3], np.array(quantiles[4:]) + 1
    ends = np.concatenate([short[0] / _STEPS[::-1], short, long, long[-1] * _STEPS])
    middles = np.sqrt(ends[:-1] * ends[1:])
    temperatures = np.maximum(temperature * np.sqrt(middles / max(median, 1)), 1)
    return np.ceil(ends[1:-1]).astype(np.int64), temperatures
