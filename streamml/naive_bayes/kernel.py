"""The event loop of naive Bayes: a Gaussian for each number, and one multinomial for all the rest."""

import math

import numpy as np

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.core.softmax import softmax
from streamml.features.rows import NUMBER
from streamml.stats.feature_table import claim, find
from streamml.stats.moments import MEAN, PIVOT, SQUARES, WEIGHT, add_to_cell, bounded, pooled_at

# How numbers are modelled: as counts, as scikit-learn's Gaussians, or as Gaussians that start alike.
COUNTS, TEXTBOOK, SHRUNK = range(3)
ROW, ACTION, LABEL, SAMPLE_WEIGHT = range(4)  # the columns of `events`
# Actions beside PREDICT and LEARN: answer with log scores; learn with whatever room there is.
RAW, ROOM_MADE = 4, 8
CLASS_WEIGHT, CLASS_COUNT = range(2)  # the columns of `totals`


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
    products: Array,
    events: Array,
    answers: Array,
    starts: Array,
    keys: Array,
    values: Array,
    kinds: Array,
) -> int:
    """Return how many events are done. The next has been predicted, but needs room before it is learned.

    The arguments are flat because a tuple takes longer to pass than a row takes to learn.
    """
    n_classes, epsilon = len(totals), -1.0
    for event in range(len(events)):
        row, action = np.uint64(events[event, ROW]), int(events[event, ACTION])
        first, end = starts[row], starts[row + np.uint64(1)]
        if action & PREDICT and n_classes:
            if epsilon < 0 and numbers == TEXTBOOK:
                epsilon = var_smoothing * _largest_variance(moments, moment_slots[-1])
            scores, n_counted = answers[event], 0.0
            for label in range(n_classes):
                scores[label] = math.log(totals[label, CLASS_WEIGHT] + (numbers == SHRUNK))
                products[label] = 1.0
            for entry in range(first, end):
                key, x = int(np.int64(keys[np.uint64(entry)])), bounded(values[np.uint64(entry)])
                if numbers != COUNTS and kinds[np.uint64(entry)] == NUMBER:
                    place = find(moment_slots, key)
                    if place >= 0:
                        _weigh_number(scores, products, moments, place, x, numbers == SHRUNK, epsilon)
                elif x != 0:
                    place = find(count_slots, key)
                    if place >= 0:
                        n_counted += x
                        _weigh_count(scores, products, counts, place, x, alpha)
            for label in range(n_classes):
                scores[label] += math.log(products[label])
                if n_counted:
                    scores[label] -= n_counted * math.log(
                        totals[label, CLASS_COUNT] + alpha * count_slots[-1]
                    )
            if not action & RAW:
                softmax(scores, n_classes)
        w = events[event, SAMPLE_WEIGHT]
        if action & LEARN and w > 0:
            label, epsilon = int(events[event, LABEL]), -1.0
            free = min(len(count_keys) - count_slots[-1], len(moment_keys) - moment_slots[-1])
            if label >= n_classes or (end - first > free and not action & ROOM_MADE):
                return event
            n_counted = 0.0
            for entry in range(first, end):
                key, x = int(np.int64(keys[np.uint64(entry)])), bounded(values[np.uint64(entry)])
                if numbers != COUNTS and kinds[np.uint64(entry)] == NUMBER:
                    place = claim(moment_slots, moment_keys, key)
                    if place >= 0:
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
def _largest_variance(moments: Array, size: int) -> float:
    largest = 0.0
    for place in range(size):
        weight, _, _, squares = pooled_at(moments, place)
        if weight > 0:
            largest = max(largest, squares / weight)
    return largest


@helper
def _multiply(scores: Array, products: Array, label: int, factor: float) -> None:
    """Add log(factor) to a score, sparing the logarithm until the product nears a float's limits."""
    product = products[label] * factor
    if not 1e-50 < product < 1e50:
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


@helper
def _weigh_number(
    scores: Array, products: Array, moments: Array, place: int, x: float, shrunk: bool, epsilon: float
) -> None:
    at = np.uint64(place)
    all_weight, all_pivot, all_mean, all_squares = pooled_at(moments, at)
    spread = all_squares / all_weight
    if not spread > 1e-250:  # a constant says nothing about the class
        return
    for label in range(moments.shape[1]):
        weight, squares = moments[at, label, WEIGHT], moments[at, label, SQUARES]
        distance = (x - moments[at, label, PIVOT]) - moments[at, label, MEAN]
        if weight == 0:
            distance, variance = (x - all_pivot) - all_mean, spread + max(epsilon, 0.0)
        elif shrunk:
            variance = (squares + spread) / (weight + 1.0)
        else:
            variance = squares / weight + epsilon
        precision = 1.0 / max(variance, spread * 1e-50)
        scores[label] -= 0.5 * min(distance * distance * precision, 1e290)
        _multiply(scores, products, label, max(math.sqrt(spread * precision), 1e-200))
