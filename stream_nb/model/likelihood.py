"""The log likelihood of a record's features in each class, under five event models.

Within a family, feature f occurs x_f times in the record, n_fc times in class c, and in d_fc of
the m_c records of c that had its field. V features have been seen, a is alpha, and a dot is a sum.

    multinomial  sum over f of x_f log p_fc, with p_fc = (n_fc + a) / (n_.c + aV)
    mixed        the same, with x_f at most 1
    binary       as mixed, with d for n
    complement   minus the multinomial of all other classes together
    bernoulli    sum of log p_fc over the features in the record, and of log(1 - p_fc) over the
                 rest, with p_fc = (d_fc + a) / (m_c + 2a)

See McCallum and Nigam (1998), "A comparison of event models for naive Bayes text classification",
and Rennie et al. (2003), "Tackling the poor assumptions of naive Bayes text classifiers".

Each term is split in two, as in log p_fc = log(1 + n_fc / a) + log(a / (n_.c + aV)). The first
part is zero where a class lacks the feature, so only stored cells cost time. The second,
`log_unseen`, is the same for a whole family and is added once for each record.

The sum is divided into components, which each have a weight. Most families are one component.
One of text or tokens has a component for each frequency band, from rare features to common, and
one for exclusiveness: log((n_f. + a) / (n_f. - n_fc + a)), large where only c has the feature.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.features.batch import Bags
from stream_nb.features.hashing import family_of
from stream_nb.intrinsics import rarely
from stream_nb.jit import Flags, Floats, Ints, inlined, kernel, unsigned
from stream_nb.model.store import HEAD, LOW, Store, cells_of, locate, word

MULTINOMIAL, BERNOULLI, BINARY, COMPLEMENT, MIXED = range(5)  # as in settings.EVENT_MODELS
# `is_content` is false for a text's length, which alone does not make a record known.
FAMILY = np.dtype(
    [(name, np.int64) for name in ("event_model", "field", "first_component", "bands")]
    + [("is_content", np.bool_)],
    align=True,
)
BANDS = 5
_BAND = np.searchsorted([2, 8, 40, 400], np.arange(402)).astype(np.uint8)  # by n_f.

BLOCK_RECORDS, BLOCK_FEATURES = 64, 1024  # looked up together
# Features are scored in groups with equally many cells, so that branches are predicted. The last
# group has those with many, or with large counts: they are costly, and they are the ones to recur.
_GROUPS, _COSTLY, _LARGE = 10, 9, 256


class Smoothing(NamedTuple):
    alpha: float
    logs: Floats  # [n] -> log(1 + n / alpha), for small n


class Estimates(NamedTuple):
    """What follows from the totals. The first axis is one model, or one for each record."""

    active: Flags  # [., class] -> whether its size is above zero
    log_prior: Floats  # [., class]; minus infinity where not active
    documents: Ints  # [., family, class] -> m_c
    log_unseen: Floats  # [., family, class] -> the term of a known feature that the class lacks
    log_absent: Floats  # [., family, class] -> Bernoulli's sum of log(1 - p_fc) over all features


class WeightTable(NamedTuple):
    """The components' weights, by the number of distinct features in a record."""

    bounds: Ints  # where each range of lengths starts, after the first
    rows: Floats  # [range, component]
    fitted: bool

    def use(self, components: Ints) -> bool:
        """Whether any of a run of components has a weight."""
        return bool(np.count_nonzero(self.rows[:, components[0] : components[-1] + 1]))


class Parameters(NamedTuple):
    store: Store
    families: NDArray[Any]  # of FAMILY
    smoothing: Smoothing
    estimates: Estimates
    bounds: Ints  # as in a WeightTable
    weights: Floats


class Workspace(NamedTuple):
    """One thread's memory. The cache has costly features' terms, under one set of parameters."""

    block: Ints  # four rows for `_group`
    lengths: Floats  # [record of the block, component] -> weighted number of known features
    cache_keys: Ints  # [slot] -> a key, a range of lengths, and what `_add_feature` returned for it
    cache: Floats  # [slot, 1, class]


@inlined
def log_smoothed(count: int, smoothing: Smoothing) -> float:
    if rarely(unsigned(count) >= unsigned(len(smoothing.logs))):
        return math.log(1 + count / smoothing.alpha)
    return float(smoothing.logs[unsigned(count)])


@kernel
def estimate(
    families: NDArray[Any],
    alpha: float,
    sizes: Ints,
    totals: Ints,
    vocabulary: Ints,
    out: Estimates,
) -> None:
    """Fill `out`. To `log_absent`, add its value for a class that has no feature."""
    for model in range(len(totals)):
        for label in range(sizes.shape[1]):
            size = sizes[model, label, 0]
            out.active[model, label] = size > 0
            out.log_prior[model, label] = math.log(size) if size > 0 else -np.inf
        for at, family in enumerate(families):
            event_model, size, everywhere = family["event_model"], vocabulary[model, at], 0
            log_unseen, pseudocounts = out.log_unseen[model, at], alpha * max(size, 1)
            for label in range(len(log_unseen)):
                everywhere += totals[model, label, at, 0]
            for label in range(len(log_unseen)):
                total = totals[model, label, at, int(event_model == BINARY)]
                m = out.documents[model, at, label] = max(
                    sizes[model, label, 1 + family["field"]], 0
                )
                if event_model == COMPLEMENT:
                    log_unseen[label] = math.log(everywhere - total + pseudocounts)
                elif event_model == BERNOULLI:
                    log_unseen[label] = -math.log1p(m / alpha)
                    out.log_absent[model, at, label] += size * math.log1p(-alpha / (m + 2 * alpha))
                else:
                    log_unseen[label] = math.log(alpha / (total + pseudocounts))


@kernel
def add_log_likelihoods(
    parameters: Parameters,
    bags: Bags,
    present: Flags,
    left_out: Ints | None,
    workspace: Workspace,
    out: Floats,
    known: Flags,
    ranges: Ints,
) -> None:
    """Add the weighted components to out[record, 0, class].

    Records with known content are marked, and each one's range of lengths is noted.

    With `left_out`, record r is scored as if left_out[r, c] copies of it had never been learned as
    c, and into out[record, component, class]. numba compiles the two cases apart.
    """
    (starts, keys, counts), (block, lengths, cache_keys, cache) = bags, workspace
    heap, entries, rows, links, heads = (
        parameters.store.heap,
        block[0],
        block[1],
        block[2],
        block[3],
    )
    by_component, last = left_out is not None, 0
    while last < len(out):
        first, most, offset = last, min(last + len(lengths), len(out)), starts[last]
        while last < most and starts[last] - offset < BLOCK_FEATURES:
            ranges[last] = _range_of(parameters.bounds, starts[last + 1] - starts[last])
            last += 1
        locate(parameters.store, keys, offset, starts[last], entries)
        _group(heap, starts[first : last + 1], 6 + out.shape[2] // 8, block)
        for group in range(1, _GROUPS):
            at, cached = heads[group], group == _COSTLY and len(cache) > 0
            while at >= 0:
                entry, row = word(entries, at), first + word(rows, at)
                key, count, at = word(heap, entry), counts[unsigned(offset + at)], word(links, at)
                family = parameters.families[unsigned(family_of(key))]
                event_model, span = family["event_model"], word(ranges, row)
                slot, weights = (
                    unsigned(key + span & len(cache) - 1),
                    parameters.weights[unsigned(span)],
                )
                x = _occurrences(event_model, count)
                if cached and (cache_keys[slot, 0] == key) & (cache_keys[slot, 1] == span):
                    component = cache_keys[slot, 2]
                else:
                    sums, scale = out[unsigned(row)], x
                    if cached:
                        sums, scale = cache[slot], 1.0
                        for label in range(sums.shape[1]):
                            sums[0, label] = 0.0
                    component = _add_feature(
                        parameters, weights, left_out, row, entry, count, scale, sums
                    )
                    if cached:
                        cache_keys[slot, 0], cache_keys[slot, 1] = key, span
                        cache_keys[slot, 2] = component
                if cached:
                    for label in range(out.shape[2]):
                        out[unsigned(row), 0, label] += x * cache[slot, 0, label]
                if component >= 0:
                    column = unsigned(component if by_component else family["first_component"])
                    lengths[unsigned(row - first), column] += x * weights[unsigned(component)]
                    known[unsigned(row)] |= family["is_content"]
        for row in range(first, last):
            weights, length = parameters.weights[unsigned(ranges[row])], lengths[row - first]
            _add_families(parameters, weights, by_component, row, present[row], length, out[row])


@kernel
def feature_margins(
    parameters: Parameters, bags: Bags, pair: Ints, entries: Ints, sums: Floats, out: Floats
) -> None:
    """Each feature's term for the first class of `pair` less that for the second, in one record."""
    weights, log_unseen = parameters.weights[0], parameters.estimates.log_unseen[0]
    first, second = pair[0], pair[1]
    locate(parameters.store, bags.keys, 0, len(out), entries)
    for at in range(len(out)):
        family, count = family_of(bags.keys[at]), bags.counts[at]
        x = _occurrences(parameters.families[family]["event_model"], count)
        sums[0, first] = sums[0, second] = out[at] = 0.0
        if entries[at]:
            component = _add_feature(parameters, weights, None, 0, entries[at], count, x, sums)
            out[at] = sums[0, first] - sums[0, second]
            if component >= 0:
                unseen = log_unseen[family, first] - log_unseen[family, second]
                out[at] += x * weights[component] * unseen


@inlined
def _occurrences(event_model: int, count: int) -> float:
    return float(count if (event_model == MULTINOMIAL) | (event_model == COMPLEMENT) else 1)


@inlined
def _range_of(bounds: Ints, length: int) -> int:
    passed = 0
    for bound in bounds:
        passed += length >= bound
    return passed


@inlined
def _group(heap: Ints, starts: Ints, many_cells: int, block: Ints) -> None:
    """Chain a block's entries by group, from `heads` through `links`, and note their rows."""
    entries, rows, links, heads = block[0], block[1], block[2], block[3]
    for group in range(_GROUPS):
        heads[group] = -1
    for row in range(len(starts) - 1):
        for at in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            entry = word(entries, at)
            size = word(heap, entry + 1) & LOW
            costly = (size >= many_cells) | (word(heap, entry + HEAD) >= _LARGE)
            group = unsigned(max(min(size, _COSTLY - 1), _COSTLY * costly))
            rows[unsigned(at)], links[unsigned(at)], heads[group] = row, heads[group], at


@inlined
def _copies(left_out: Ints | None, row: int, label: int) -> int:
    if left_out is None:
        return 0
    return left_out[unsigned(row), unsigned(label)]  # type: ignore[no-any-return]


@inlined
def _add_feature(
    parameters: Parameters,
    weights: Floats,
    left_out: Ints | None,
    row: int,
    entry: int,
    count: int,
    scale: float,
    sums: Floats,
) -> int:
    """Add the first part of a feature's term. Returns its component, or -1 if it is unknown."""
    (_, heap, _), families, smoothing, estimates, _, _ = parameters
    by_component, family = left_out is not None, unsigned(family_of(word(heap, entry)))
    (first, end), model, total = cells_of(heap, entry), unsigned(row * by_component), 0
    at = first
    while at < end:
        total += max(word(heap, at) - _copies(left_out, row, word(heap, at + 1) & LOW) * count, 0)
        at += 2
    event_model, component = families[family]["event_model"], families[family]["first_component"]
    exclusive, exclusive_weight, log_total = component, 0.0, log_smoothed(total, smoothing)
    if families[family]["bands"] > 1:
        exclusive, exclusive_weight = component + BANDS, weights[unsigned(component + BANDS)]
        component += _BAND[unsigned(min(total, len(_BAND) - 1))]
    at, weight, known = first, weights[unsigned(component)], False
    while at < end:
        label = word(heap, at + 1) & LOW
        copies = _copies(left_out, row, label)
        n = max(word(heap, at) - copies * count, 0)
        term = log_smoothed(n, smoothing)
        exclusiveness = log_total - log_smoothed(total - n, smoothing)
        if rarely((event_model != MULTINOMIAL) & (event_model != MIXED)):
            if event_model == COMPLEMENT:
                term = exclusiveness
            else:
                n = max((word(heap, at + 1) >> 16) - copies, 0) * (total > 0)
                term, exclusiveness = log_smoothed(n, smoothing), exclusiveness * (n > 0)
            if event_model == BERNOULLI:
                m = estimates.documents[model, family, label]
                term += log_smoothed(m, smoothing) - log_smoothed(max(m - n, 0), smoothing)
        if by_component:
            sums[unsigned(exclusive), unsigned(label)] += scale * exclusive_weight * exclusiveness
            sums[unsigned(component), unsigned(label)] += scale * weight * term
        else:
            sums[0, unsigned(label)] += scale * (weight * term + exclusive_weight * exclusiveness)
        known |= estimates.active[model, unsigned(label)] & (n > 0)
        at += 2
    return component if known else -1


@inlined
def _add_families(
    parameters: Parameters,
    weights: Floats,
    by_component: bool,
    row: int,
    present: Flags,
    lengths: Floats,
    sums: Floats,
) -> None:
    """Add the second part of every known feature's term, and Bernoulli's absent features."""
    estimates, model = parameters.estimates, unsigned(row * by_component)
    for at, family in enumerate(parameters.families):
        first = family["first_component"]
        last = first + family["bands"] - 1
        for component in range(first, (last if by_component else first) + 1):
            length, lengths[unsigned(component)] = lengths[unsigned(component)], 0.0
            for label in range(sums.shape[1]):
                term = length * estimates.log_unseen[model, unsigned(at), label]
                sums[unsigned(component * by_component), label] += term
        if family["event_model"] == BERNOULLI and present[family["field"]]:
            for label in range(sums.shape[1]):
                term = weights[last] * estimates.log_absent[model, at, label]
                sums[last * by_component, label] += term
