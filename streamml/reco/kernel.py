"""The one loop of all recommenders: `prior + user's bias + item's bias + user's vector · item's vector`.

An id's weights are `sign * table[slot, 0]` over its list of slots: the factors first, then the parts of
its bias. The models differ only in how `_locate` makes that list.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamml.base.protocol import LEARN
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel, prefetch
from streamml.core.random import normal, random_bits
from streamml.core.slots import Directory, admit, expect, find
from streamml.features import scaling
from streamml.optim.losses import LossRule, sigmoid, slope
from streamml.optim.rules import pace, peek, step
from streamml.optim.schedulers import Schedule, rate_at

USER, ITEM = range(2)
STEPS, NEGATIVES, POSITIVES, LOWEST, HIGHEST = range(5)  # in `Weights.totals`
PRIOR, USER_BIAS, ITEM_BIAS, PRODUCT = range(4)  # in `Scratch.terms`
MAX_TARGET = 10.0  # in spreads: how far one rating can pull
MAX_SLOPE = MAX_WEIGHT = 1e6  # so that even diverging steps stay finite in single precision
START = 0.1  # the standard deviation of a new factor
MARKS = 3  # bits that each id sets in the Bloom filter


class Plan(NamedTuple):
    """A model's settings, as the kernel reads them."""

    n_factors: int
    n_biases: int
    m: int  # the length of the hashed vectors u and w; 0 if each id has weights of its own
    bias_room: int  # how much of each, from its start, holds the biases
    binary: bool
    loss: LossRule
    schedule: Schedule
    l2: float
    seed: int


class Weights(NamedTuple):
    table: Array  # float32: a weight, then its rule's state
    totals: Array
    statistics: Array  # of the ratings
    seen: Array  # uint8: a Bloom filter of the ids learned, if they are hashed


class Scratch(NamedTuple):
    slots: Array  # int64, (2, factors and parts of the bias)
    signs: Array  # float64, likewise
    terms: Array  # of the last raw score


@lean_kernel
def run_events(
    rule: Any,
    plan: Plan,
    weights: Weights,
    directory: Directory,
    scratch: Scratch,
    keys: Array,
    actions: Array,
    y: Array,
    w: Array,
    answers: Array,
) -> None:
    """`keys` has a row for each event: the user's key and the item's, or -1 for an absent one."""
    for event in range(len(keys)):
        if plan.m == 0 and event + 4 < len(keys):
            for side in range(2):
                expect(directory, _id(keys[event + 4, side], side))
                row = max(find(directory, _id(keys[event + 2, side], side)), 0)
                prefetch(weights.table, row * scratch.slots.shape[1])
                prefetch(weights.table, (row + 1) * scratch.slots.shape[1] - 1)
        learning = actions[event] & LEARN != 0 and w[event] > 0
        for turn in range(1 + learning):
            known = 0
            for side in range(2):
                if keys[event, side] >= 0:
                    key = _id(keys[event, side], side)
                    known |= _locate(plan, weights, directory, scratch, key, side, turn == 1) << side
            if plan.m == 0 and known == 3 and scratch.slots[USER, 0] == scratch.slots[ITEM, 0]:
                known = 1 << ITEM  # the item has just evicted its own user
            score = _score(rule, plan, weights, scratch, known, turn == 1)
            if turn == 0:
                answers[event, 0] = _answer(plan, weights, score)
            else:
                _learn(rule, plan, weights, scratch, known, score, y[event], w[event])


@helper
def _id(key: int, side: int) -> int:
    return key + (side << 32)


@helper
def _locate(
    plan: Plan, weights: Weights, directory: Directory, scratch: Scratch, key: int, side: int, learning: bool
) -> bool:
    """List the id's slots, and say whether it is known. Learning makes it so."""
    width, table = scratch.slots.shape[1], weights.table
    if plan.m:
        known = True
        for index in range(-MARKS, width):
            bits = random_bits(plan.seed ^ key, index)
            if index >= 0:
                first, size = (
                    (plan.bias_room, plan.m - plan.bias_room)
                    if index < plan.n_factors
                    else (0, plan.bias_room)
                )
                scratch.slots[side, index] = side * plan.m + first + ((bits >> 21) * size >> 32)
                scratch.signs[side, index] = 1.0 - 2.0 * (bits & 1)
                continue
            byte, bit = (bits >> 21) * len(weights.seen) >> 32, 1 << (bits & 7)
            if learning:
                weights.seen[byte] |= bit
            known &= weights.seen[byte] & bit != 0
        return known
    row, is_new = admit(directory, key, 1.0) if learning else (find(directory, key), False)
    for index in range(width):
        slot = scratch.slots[side, index] = row * width + index
        if is_new:
            for column in range(table.shape[1]):
                table[slot, column] = 0.0
            if index < plan.n_factors:
                table[slot, 0] = START * normal(plan.seed ^ key, index)
    return row >= 0


@helper
def _weight(rule: Any, weights: Weights, scratch: Scratch, side: int, index: int, learning: bool) -> float:
    slot = np.uint64(scratch.slots[side, index])
    value = peek(rule, weights.table, slot) if learning else weights.table[slot, 0]
    return scratch.signs[side, index] * value  # type: ignore[no-any-return]


@helper
def _score(rule: Any, plan: Plan, weights: Weights, scratch: Scratch, known: int, learning: bool) -> float:
    terms, totals = scratch.terms, weights.totals
    terms[PRIOR] = math.log((totals[POSITIVES] + 1.0) / (totals[NEGATIVES] + 1.0)) if plan.binary else 0.0
    for side in range(2):
        bias = 0.0
        for index in range(plan.n_factors, plan.n_factors + plan.n_biases * (known >> side & 1)):
            bias += _weight(rule, weights, scratch, side, index, learning)
        terms[USER_BIAS + side] = bias / math.sqrt(plan.n_biases)
    product = 0.0
    for index in range(plan.n_factors * (known == 3)):
        user = _weight(rule, weights, scratch, USER, index, learning)
        product += user * _weight(rule, weights, scratch, ITEM, index, learning)
    terms[PRODUCT] = product
    return terms[PRIOR] + terms[USER_BIAS] + terms[ITEM_BIAS] + product  # type: ignore[no-any-return]


@helper
def _answer(plan: Plan, weights: Weights, score: float) -> float:
    if plan.binary:
        return sigmoid(score)
    rating = weights.statistics[0, scaling.CENTRE] + weights.statistics[0, scaling.SPREAD] * score
    return min(max(rating, weights.totals[LOWEST]), weights.totals[HIGHEST])  # type: ignore[no-any-return]


@helper
def _learn(
    rule: Any, plan: Plan, weights: Weights, scratch: Scratch, known: int, score: float, y: float, w: float
) -> None:
    totals = weights.totals
    if plan.binary:
        totals[NEGATIVES + int(y)] += w
    else:
        totals[LOWEST] = min(totals[LOWEST], y) if totals[STEPS] else y
        totals[HIGHEST] = max(totals[HIGHEST], y) if totals[STEPS] else y
        rating, y = y, min(max(scaling.standardise(weights.statistics, 0, y), -MAX_TARGET), MAX_TARGET)
        scaling.observe(weights.statistics, 0, rating)
    error = w * slope(plan.loss, y, score)
    rate = pace(rule, rate_at(plan.schedule, totals[STEPS]), totals[STEPS])
    totals[STEPS] += 1.0
    for index in range(plan.n_factors * (known == 3)):
        user = _weight(rule, weights, scratch, USER, index, True)
        item = _weight(rule, weights, scratch, ITEM, index, True)
        _step(rule, weights, scratch, USER, index, error * item + w * plan.l2 * user, rate)
        _step(rule, weights, scratch, ITEM, index, error * user + w * plan.l2 * item, rate)
    share = 1.0 / math.sqrt(plan.n_biases)  # a bias moves as far as it would in one piece
    for side in range(2):
        for index in range(plan.n_factors, plan.n_factors + plan.n_biases * (known >> side & 1)):
            _step(rule, weights, scratch, side, index, error, rate * share)


@helper
def _step(
    rule: Any, weights: Weights, scratch: Scratch, side: int, index: int, gradient: float, rate: float
) -> None:
    table, slot = weights.table, np.uint64(scratch.slots[side, index])
    step(rule, table, slot, scratch.signs[side, index] * min(max(gradient, -MAX_SLOPE), MAX_SLOPE), rate)
    table[slot, 0] = min(max(table[slot, 0], -MAX_WEIGHT), MAX_WEIGHT)
