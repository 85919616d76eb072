"""The event loop of naive Bayes: a Gaussian for each number, and one multinomial for all the rest."""

import math
from typing import Any

import numpy as np

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.core.softmax import softmax
from streamml.features import scaling
from streamml.features.rows import NUMBER
from streamml.naive_bayes import calibration
from streamml.stats.feature_table import claim, find
from streamml.stats.moments import MEAN, PIVOT, SQUARES, WEIGHT, add_to_cell, bounded, deviation, pooled_at

# How numbers are modelled: as counts, as scikit-learn's Gaussians, or as Gaussians that start alike.
COUNTS, TEXTBOOK, SHRUNK = range(3)
ROW, ACTION, LABEL, SAMPLE_WEIGHT = range(4)  # the columns of `events`
# Actions beside PREDICT and LEARN: answer with log scores; learn with whatever room there is;
# leave out the calibration, and with it the prior.
RAW, ROOM_MADE, UNCALIBRATED = 4, 8, 16
CLASS_WEIGHT, CLASS_COUNT = range(2)  # the columns of `totals`
_PIVOT, _MEAN, _PRECISION, _HEIGHT, _NOTES = range(5)  # the rows of a feature's `bells`
_FITTED_AT, _VARIES = range(2)
_SETTLED = 32  # changes of a column's value, after which its spread is trusted
_REACH, _WILD = 8.0, 100.0  # in mean deviations


@lean_kernel
def run_events(
    numbers: int,
    alpha: float,
    var_smoothing: float,
    totals: Array,
    count_slots: Array,
    count_keys: Array,
    counts: Array,
    moment_slots: Array,
    moment_keys: Array,
    moments: Array,
    scales: Array,
    calibrator: Array,
    scratch: Array,
    bells: Array,
    events: Array,
    answers: Array,
    starts: Array,
    keys: Array,
    values: Array,
    kinds: Array,
) -> int:
    """Return how many events are done. The next has been predicted, but needs room before it is learned.

    The arguments are flat because a tuple takes longer to pass than a row takes to learn.
    `bells` is scratch memory, which spares a run of predictions from fitting each Gaussian again.
    """
    n_classes, epsilon, mixed = len(totals), -1.0, numbers == SHRUNK
    scores, products = scratch[0, :n_classes], scratch[1, :n_classes]
    scratch[2, 0] += 1.0  # a clock, which moves whenever the moments may have changed
    for event in range(len(events)):
        row, action = np.uint64(events[event, ROW]), int(events[event, ACTION])
        first, end, w = starts[row], starts[row + np.uint64(1)], events[event, SAMPLE_WEIGHT]
        learns = action & LEARN > 0 and w > 0
        truth = int(events[event, LABEL]) if learns else 0
        free = min(len(count_keys) - count_slots[-1], len(moment_keys) - moment_slots[-1])
        fits = truth < n_classes and (end - first <= free or action & ROOM_MADE > 0)
        calibrates = mixed and learns and fits and calibration.takes_next_row(calibrator)
        if (action & PREDICT or calibrates) and n_classes:
            if epsilon < 0 and numbers == TEXTBOOK:
                epsilon = var_smoothing * _largest_variance(moments, moment_slots[-1])
            n_counted = 0.0
            for label in range(n_classes):
                scores[label], products[label] = 0.0, 1.0
            for entry in range(first, end):
                key, x = int(np.int64(keys[np.uint64(entry)])), bounded(values[np.uint64(entry)])
                if numbers != COUNTS and kinds[np.uint64(entry)] == NUMBER:
                    place = find(moment_slots, key)
                    if mixed:
                        x = _tamed(scales, scaling.find(scales, key), x)
                    if place >= 0 and x == x:
                        at = np.uint64(place)
                        if bells[at, _NOTES, _FITTED_AT] != scratch[2, 0]:
                            bells[at, _NOTES, _FITTED_AT] = scratch[2, 0]
                            bells[at, _NOTES, _VARIES] = _fit_bells(bells, moments, at, mixed, epsilon)
                        if bells[at, _NOTES, _VARIES]:
                            _weigh_number(scores, products, bells, at, x)
                elif x != 0:
                    place = find(count_slots, key)
                    if place >= 0:
                        n_counted += x
                        _weigh_count(scores, products, counts, place, x, alpha)
            for label in range(n_classes):
                scores[label] += math.log(products[label] * (1.0 if mixed else totals[label, CLASS_WEIGHT]))
                if n_counted:
                    scores[label] -= n_counted * math.log(
                        totals[label, CLASS_COUNT] + alpha * count_slots[-1]
                    )
            if mixed and not action & UNCALIBRATED:
                calibration.calibrate(calibrator, totals[:, CLASS_WEIGHT], scores, products)
            if not action & RAW:
                softmax(scores, n_classes)
            for label in range(n_classes if action & PREDICT else 0):
                answers[event, label] = scores[label]
            if calibrates:
                calibration.learn(calibrator, scores, products, truth, w)
        if learns:
            if not fits:
                return event
            label, epsilon = truth, -1.0
            scratch[2, 0] += 1.0
            calibrator[0, calibration.ROWS] += mixed
            n_counted = 0.0
            for entry in range(first, end):
                key, x = int(np.int64(keys[np.uint64(entry)])), bounded(values[np.uint64(entry)])
                if numbers != COUNTS and kinds[np.uint64(entry)] == NUMBER:
                    place = claim(moment_slots, moment_keys, key)
                    if mixed and place >= 0:
                        x = _observed(scales, key, x, moments, place)
                    if place >= 0 and x == x:
                        add_to_cell(moments, np.uint64(place), np.uint64(label), 0, x, w)
                else:
                    place = claim(count_slots, count_keys, key)
                    if place >= 0:
                        counts[np.uint64(place), np.uint64(label), 0] += x * w
                        n_counted += x
            totals[label, CLASS_WEIGHT] += w
            totals[label, CLASS_COUNT] += n_counted * w
    return len(events)


@helper
def _tamed(scales: Array, at: int, x: float) -> float:
    """A far value is brought within reach of its column's centre, and a wild one becomes NaN."""
    if at < 0 or not scales[at, scaling.SPREAD] > 0:
        return x
    centre, spread = scales[at, scaling.CENTRE], scales[at, scaling.SPREAD]
    if abs(x - centre) > _WILD * spread:
        return np.nan
    reach = _REACH * spread if scales[at, scaling.CHANGES] >= _SETTLED else np.inf
    return min(max(x, centre - reach), centre + reach)


@helper
def _observed(scales: Array, key: int, x: float, moments: Array, place: int) -> float:
    """`_tamed`, for learning. A column starts afresh when its scale changes or its first values were wild."""
    at = scaling.find(scales, key)
    tamed = _tamed(scales, at, x)
    if at >= 0:
        scales[at, scaling.OWNER] = key + 1
        scaling.observe(scales, at, x)
        if scales[at, scaling.COUNT] == 0:
            for label in range(moments.shape[1]):
                for part in range(4):
                    moments[place, label, part] = 0.0
            return np.nan
    return tamed


@helper
def _largest_variance(moments: Array, size: int) -> float:
    largest = 0.0
    for place in range(size):
        weight, _, _, squares = pooled_at(moments, place)
        if weight > 0:
            largest = max(largest, squares / weight)
    return largest


@helper
def _is_extreme(product: float) -> bool:
    return (product <= 1e-50) | (product >= 1e50)


@helper
def _multiply(scores: Array, products: Array, label: int, factor: float) -> None:
    """Add log(factor) to a score, sparing the logarithm until the product nears a float's limits."""
    product = products[label] * factor
    if _is_extreme(product):
        scores[label] += math.log(product)
        product = 1.0
    products[label] = product


@helper
def _weigh_count(scores: Array, products: Array, counts: Array, place: int, x: float, alpha: float) -> None:
    for label in range(counts.shape[1]):
        count = counts[np.uint64(place), label, 0] + alpha
        if x == 1.0:
            _multiply(scores, products, label, count)
        else:
            scores[label] += x * math.log(count)


def new_scratch(moments: Array) -> tuple[Array, Array]:
    """`scratch` and `bells`."""
    width = max(moments.shape[1], 2)
    return np.zeros((3, width)), np.zeros((len(moments), _NOTES + 1, width))


@helper
def _fit_bells(bells: Array, moments: Array, at: Any, shrunk: bool, epsilon: float) -> bool:
    """Each class's Gaussian for one feature. False for a constant, which says nothing about the class."""
    all_weight, all_pivot, all_mean, all_squares = pooled_at(moments, at)
    spread = all_squares / all_weight
    if not spread > 1e-250:
        return False
    for label in range(moments.shape[1]):
        weight, squares = moments[at, label, WEIGHT], moments[at, label, SQUARES]
        pivot, mean = moments[at, label, PIVOT], moments[at, label, MEAN]
        if weight == 0:
            pivot, mean, variance = all_pivot, all_mean, spread + max(epsilon, 0.0)
        elif shrunk:
            variance = (squares + spread) / (weight + 1.0)
        else:
            variance = squares / weight + epsilon
        precision = 1.0 / max(variance, spread * 1e-50)
        bells[at, _PIVOT, label], bells[at, _MEAN, label] = pivot, mean
        bells[at, _PRECISION, label] = precision
        bells[at, _HEIGHT, label] = max(math.sqrt(spread * precision), 1e-200)
    return True


@helper
def _weigh_number(scores: Array, products: Array, bells: Array, at: Any, x: float) -> None:
    extreme = False
    for label in range(len(scores)):  # with no branch, so that it vectorises
        distance = deviation(bells[at, _PIVOT, label], bells[at, _MEAN, label], x)
        scores[label] -= 0.5 * min(distance * distance * bells[at, _PRECISION, label], 1e290)
        products[label] *= bells[at, _HEIGHT, label]
        extreme |= _is_extreme(products[label])
    for label in range(len(scores) if extreme else 0):
        _multiply(scores, products, label, 1.0)
