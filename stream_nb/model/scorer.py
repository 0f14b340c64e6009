"""From counts to probabilities. For a record x and a class c,

    score(c) = log P(c) + bias_c + sum over components k of weight_k * log P(x_k | c)
    P(c | x) = exp(score(c)) / sum over classes j of exp(score(j))

P(c) is in proportion to the class's size. `likelihood` gives log P(x_k | c) for counted features,
`moments` for numbers and `vectors` for vectors and images. Textbook Naive Bayes has no biases, and
its weights are 1 or 0. Fitted ones come from `coefficients`, and also weigh the components of
`interactions`, `covariance` and `correction`.
"""

from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from stream_nb.features import number, text
from stream_nb.features.batch import Bags, Features
from stream_nb.features.featuriser import Family
from stream_nb.features.hashing import FULL_MASK, HASH_BITS
from stream_nb.jit import Flags, Floats, Ints, kernel, unsigned
from stream_nb.model import likelihood, moments
from stream_nb.model.correction import Correction
from stream_nb.model.covariance import JointGaussians
from stream_nb.model.interactions import Interactions
from stream_nb.model.likelihood import Estimates, Parameters, Smoothing, WeightTable, Workspace
from stream_nb.model.statistics import Statistics
from stream_nb.model.sums import Sums
from stream_nb.model.table import CountColumns
from stream_nb.model.vectors import Discriminant, inverse_covariance
from stream_nb.settings import EVENT_MODELS, ScoringOptions

PARALLEL_FEATURES = 30_000  # so many are worth a second core

_LOWEST_LOG_DENSITY = -20.0  # when weighted, one wild number cannot outvote all other fields
_LOWEST_LOG_ODDS = -700.0  # stands for zero, as anything much lower would underflow
_CACHE_SLOTS, _CACHE_VALUES = 8192, 1 << 20

type Cache = tuple[Ints, Floats]  # the last two arrays of a Workspace
NO_CACHE: Cache = np.empty((0, 3), np.int64), np.empty((0, 1, 0))


def new_cache(classes: int) -> Cache:
    slots = 1 << min(_CACHE_VALUES // classes, _CACHE_SLOTS).bit_length() - 1
    return np.zeros((slots, 3), np.int64), np.empty((slots, 1, classes))


class Totals(NamedTuple):
    """What distributions are estimated from. The first axis is one model, or one a record."""

    sizes: Ints  # [., class] -> records, then records that have each field
    counts: Ints  # [., class, family] -> n_.c, d_.c
    vocabulary: Ints  # [., family] -> V
    log_absent: Floats  # [., family, class] -> as `Scorer.log_absent`; zero unless Bernoulli
    numbers: Floats | None  # [., number field, class] -> count, mean, variance


class Distributions(NamedTuple):
    features: Estimates
    numbers: Floats | None  # as `moments.gaussians` gives them
    together: JointGaussians | None = None  # None unless it has a weight
    vectors: tuple[Discriminant, ...] = ()
    correction: Correction | None = None


class Scorer:
    """Reads one model's statistics under one event model."""

    def __init__(
        self, statistics: Statistics, families: Sequence[Family], scoring: ScoringOptions
    ) -> None:
        self.statistics, self.event_model = statistics, scoring.event_model
        alpha = float(scoring.alpha)
        self.smoothing = Smoothing(alpha, np.log1p(np.arange(1 << 14) / alpha))
        rows, weights, groups = [], list[float](), list[int]()
        for family in families:
            is_value = family.kind not in ("text", "tokens", "image") or family.is_vector
            event_model = EVENT_MODELS.index("multinomial" if is_value else scoring.event_model)
            bands = likelihood.BANDS if family.kind in ("text", "tokens") else 1
            is_content = family.name != text.FAMILIES[text.LENGTH]
            rows.append((event_model, family.column, len(weights), bands, is_content))
            groups += [len(weights)] * bands
            weights += [float(family.is_textbook)] * bands
            if bands > 1:  # exclusiveness, which textbook scoring ignores
                groups.append(len(weights))
                weights.append(0.0)
        self._families = np.array(rows, likelihood.FAMILY)
        self._size_columns, firsts = 1 + self._families["field"], self._families["first_component"]
        self._gaussians = firsts[[f.name == number.FAMILIES[number.GAUSSIAN] for f in families]]
        self.textbook_weights = np.array(weights)
        # For each component: a number that a family's bands share, and its family.
        self.groups = np.array(groups)
        self.families = [families[at] for at in np.searchsorted(firsts, groups, "right") - 1]
        kinds = np.array([family.kind for family in self.families])
        self.together, self.pairs = (np.flatnonzero(kinds == each) for each in ("numbers", "pairs"))
        self.corrected = np.flatnonzero(kinds == "correction")
        self.vectors = np.flatnonzero([family.is_vector for family in self.families])
        self._is_diagonal, self._inverses_last_until = scoring.weighting == "off", -1
        self._inverses: list[Floats] = []
        self._moments: tuple[object, list[list[moments.Sums]], Floats] | None = None

    def with_covariances(self, distributions: Distributions, weights: WeightTable) -> Distributions:
        """Add those that these weights use, from the counts as they are."""
        sums, together, vectors = self.statistics.sums, None, tuple[Discriminant, ...]()
        if len(self.together) and weights.use(self.together):
            active = distributions.features.active[0]
            together = JointGaussians.of(sums.products, sums.moments.shape[1], active)
        if sums.vectors:
            if self._is_diagonal or self.statistics.changes > self._inverses_last_until:
                self.invert_covariances()
            by_field = zip(sums.vectors, self.vector_sizes(sums), self._inverses, strict=True)
            vectors = tuple(starmap(Discriminant.of, by_field))
        return Distributions(*distributions[:2], together, vectors)

    def invert_covariances(self) -> None:
        """Those of vectors. That takes milliseconds or more, so an inverse is kept until the next
        fit, or until an eighth of the records have changed. The means are always current.
        """
        sums, sizes = self.statistics.sums, self.vector_sizes(self.statistics.sums)
        by_field = zip(sums.vectors, sizes, strict=True)
        self._inverses = [inverse_covariance(*each, self._is_diagonal) for each in by_field]
        fewest = min(int(each.sum()) for each in sizes)
        self._inverses_last_until = self.statistics.changes + fewest // 8

    def vector_sizes(self, sums: Sums) -> list[Ints]:
        """For each of the schema's vectors, the records of each active class that had one."""
        sizes = sums.sizes
        return [sizes[:, 1 + self.families[at].column] * (sizes[:, 0] > 0) for at in self.vectors]

    def interactions(self) -> Interactions:
        statistics = self.statistics
        assert statistics.pairs
        return Interactions(statistics.pairs, statistics.table.store, statistics.sizes[:, 0].copy())

    def work(self, features: Features) -> int:
        """About how many features there are to look up."""
        pairs = self.statistics.pairs
        return len(features.bags.keys) + (features.records * pairs.size if pairs else 0)

    def totals(self) -> Totals:
        statistics, table = self.statistics, self.statistics.table
        sizes, numbers = statistics.sizes[None], None
        if self.event_model == "bernoulli":
            log_absent = self.log_absent(statistics.histogram(), self.documents(sizes)[0])[None]
        else:
            log_absent = np.zeros((1, len(self._families), sizes.shape[1]))
        if statistics.sums.moments.size:
            numbers = self.number_sums()[1][None].copy()
        return Totals(sizes, table.totals[None], table.vocabulary[None], log_absent, numbers)

    def number_sums(self) -> tuple[list[list[moments.Sums]], Floats]:
        """Their sums and description. With many fields and classes, these take seconds."""
        version = self.statistics.changes, len(self.statistics.classes)
        if not self._moments or self._moments[0] != version:
            sums = moments.sums(self.statistics.sums.moments)
            self._moments = version, sums, moments.describe(sums)
        return self._moments[1:]

    def documents(self, sizes: Ints) -> Ints:
        """[., family, class] -> m_c, the records that had the family's field."""
        had: Ints = sizes.take(self._size_columns, 2).swapaxes(1, 2)
        return np.maximum(had, 0, order="C")

    def log_absent(self, histogram: CountColumns, documents: Ints) -> Floats:
        """[family, class] -> the sum over its features of log((m_c - d_fc + a) / (m_c + a))."""
        family, d = (histogram.keys >> HASH_BITS) - 1, histogram.keys & FULL_MASK
        m, alpha = documents[family, histogram.classes], self.smoothing.alpha
        terms = histogram.occurrences * np.log((np.maximum(m - d, 0) + alpha) / (m + alpha))
        order = np.argsort(d, kind="stable")  # the table's own order depends on history
        cell = family * documents.shape[1] + histogram.classes
        summed = np.bincount(cell[order], terms[order], documents.size)
        return summed.reshape(documents.shape).astype(np.float64)

    def estimate(self, totals: Totals) -> Distributions:
        """Uses up `totals`."""
        sizes, counts, vocabulary, log_absent, numbers = totals
        active, log_prior = np.empty(sizes.shape[:2], np.bool_), np.empty(sizes.shape[:2])
        documents, log_unseen = np.empty(log_absent.shape, np.int64), np.empty(log_absent.shape)
        estimates = Estimates(active, log_prior, documents, log_unseen, log_absent)
        likelihood.estimate(
            self._families, self.smoothing.alpha, sizes, counts, vocabulary, estimates
        )
        if self.event_model == "complement":  # which has no prior
            log_prior[active] = 0.0
        if numbers is None:
            return Distributions(estimates, None)
        numbers[..., 0] *= active[:, None, :]
        return Distributions(estimates, moments.gaussians(numbers))

    def log_likelihoods(
        self,
        features: Features,
        distributions: Distributions,
        weights: WeightTable,
        left_out: Ints | None = None,
        cache: Cache = NO_CACHE,
    ) -> tuple[Floats, Flags, Ints]:
        """The weighted sums as [record, 0, class], which records are known, and their ranges.

        With `left_out`, the components are kept apart as [record, component, class].
        """
        (estimates, gaussians, together, _, correction), (bags, numbers, present, _) = (
            distributions,
            features,
        )
        records, components, classes = len(present), len(self.groups), estimates.active.shape[1]
        out = np.zeros((records, 1 if left_out is None else components, classes))
        known, ranges = np.zeros(records, np.bool_), np.empty(records, np.int64)
        block = np.empty((4, bags.bound() + likelihood.BLOCK_FEATURES), np.int64)
        lengths = np.zeros((min(records, likelihood.BLOCK_RECORDS), components))
        parameters, workspace = (
            self._parameters(estimates, weights),
            Workspace(block, lengths, *cache),
        )
        likelihood.add_log_likelihoods(
            parameters, bags, present, left_out, workspace, out, known, ranges
        )
        if gaussians is not None:
            floor = _LOWEST_LOG_DENSITY if weights.fitted else -np.inf
            normal = moments.Gaussians(
                gaussians, estimates.active, self._gaussians, weights.rows, floor
            )
            moments.add_log_densities(normal, numbers, ranges, np.empty(classes), out, known)
        if together:
            add_weighted(together.terms(numbers), self.together, weights.rows, ranges, out)
        for at, discriminant in enumerate(distributions.vectors):
            terms, has_vector = discriminant.terms(features.vectors[at])
            add_weighted(terms, self.vectors[at : at + 1], weights.rows, ranges, out)
            known |= has_vector
        if correction:
            add_weighted(
                correction.terms(features, classes), self.corrected, weights.rows, ranges, out
            )
        if len(self.pairs) and weights.use(self.pairs):
            terms = self.interactions().terms(features, left_out)
            add_weighted(terms, self.pairs, weights.rows, ranges, out)
        return out, known, ranges

    def feature_margins(
        self, bags: Bags, estimates: Estimates, weights: WeightTable, pair: Ints
    ) -> Floats:
        """What each feature of one record adds to the log odds of two classes."""
        entries, margins = np.empty_like(bags.keys), np.empty(len(bags.keys))
        parameters, sums = self._parameters(estimates, weights), np.zeros(estimates.log_prior.shape)
        likelihood.feature_margins(parameters, bags, pair, entries, sums, margins)
        return margins

    def _parameters(self, estimates: Estimates, weights: WeightTable) -> Parameters:
        store, (bounds, rows, _) = self.statistics.table.store, weights
        return Parameters(store, self._families, self.smoothing, estimates, bounds, rows)


def softmax(
    scores: Floats, intercepts: Floats, ranges: Ints, order: Ints, out: Floats, best: Ints
) -> None:
    """Probabilities of the classes in `order`, and the likeliest; the first wins a tie."""
    _subtract_best(scores, intercepts, ranges, order, out, best)
    np.exp(out, out)  # numpy does many at once, which a kernel would not
    _normalise(out)


@kernel
def add_weighted(
    terms: Floats, components: Ints, weights: Floats, ranges: Ints, out: Floats
) -> None:
    """`terms` is [record, one of `components`, class], and `out` as `log_likelihoods` has it."""
    for row in range(len(out)):
        for at, component in enumerate(components):
            column, weight = component if out.shape[1] > 1 else 0, weights[ranges[row], component]
            for label in range(out.shape[2]):
                out[row, column, label] += weight * terms[row, at, label]


@kernel
def _subtract_best(
    scores: Floats, intercepts: Floats, ranges: Ints, order: Ints, out: Floats, best: Ints
) -> None:
    for row in range(len(out)):
        highest, winner = -np.inf, 0
        for place in range(len(order)):
            label = unsigned(order[place])
            score = out[row, place] = (
                scores[row, 0, label] + intercepts[unsigned(ranges[row]), label]
            )
            winner = place if score > highest + 1e-11 else winner
            highest = max(highest, score)
        best[row] = winner
        for place in range(len(order)):
            out[row, place] = max(out[row, place] - highest, _LOWEST_LOG_ODDS)


@kernel
def _normalise(odds: Floats) -> None:
    for row in range(len(odds)):
        total = 0.0
        for place in range(odds.shape[1]):
            total += odds[row, place]
        for place in range(odds.shape[1]):
            odds[row, place] *= (odds[row, place] > 1e-300) / total
