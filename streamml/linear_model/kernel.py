"""The one loop of all linear models: for each event, score the row, then step its weights."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel, prefetch
from streamml.features import scaling
from streamml.features.expansion import Inputs, expand, observe_numbers
from streamml.features.rows import Rows
from streamml.optim.losses import LossRule, sigmoid, slope
from streamml.optim.rules import looks_ahead, pace, peek, step
from streamml.optim.schedulers import Schedule, rate_at

BINARY, MULTICLASS, REGRESSION = range(3)
STEPS, L1_OWED, N_CLASSES = range(3)  # in `Weights.counters`
MAX_SLOPE = 1e12
MAX_GRADIENT = 1e120  # with inputs below 1e100, nothing overflows even if the steps diverge
MAX_TARGET = 30.0  # in spreads: how far one numeric label can pull
NEGLIGIBLE = 1e-4  # the default optimiser skips a class whose probability is this near right


class Plan(NamedTuple):
    """A model's settings, as the kernel reads them."""

    target: int
    mask: int
    scale: bool
    loss: LossRule
    schedule: Schedule
    intercept_schedule: Schedule
    plain_intercept: bool  # by its own SGD; otherwise by the optimiser
    from_prior: bool  # scores start from the log of each class's share
    automatic: bool  # the default optimiser, whose rate suits the row's size
    l1: float
    l2: float
    average: bool


class Weights(NamedTuple):
    """A model's state. Class `k` of a feature is `k` rows further down; intercepts are the last rows."""

    table: Array  # weight, rule's state, then the L1 penalty paid and the sum for averaging, if used
    counters: Array
    class_totals: Array
    statistics: Array  # of numeric columns
    target_statistics: Array


@lean_kernel
def run_events(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    scores: Array,
    rows: Rows,
    order: Array,
    actions: Array,
    y: Array,
    w: Array,
    answers: Array,
) -> int:
    """Returns the number of inputs of the last event, which stay in `inputs`."""
    count = 0
    for event in range(len(order)):
        learning = actions[event] & LEARN != 0 and w[event] > 0
        predicting = actions[event] & PREDICT != 0
        if not (learning or predicting):
            continue
        count = expand(rows, order[event], plan.scale, weights.statistics, inputs)
        if event + 1 < len(order):
            for entry in range(rows.starts[order[event + 1]], rows.starts[order[event + 1] + 1]):
                prefetch(weights.table, rows.keys[np.uint64(entry)] & plan.mask)
        n_outputs = int(weights.counters[N_CLASSES]) if plan.target == MULTICLASS else 1
        # Averaged or looked-ahead weights make the score for learning differ from the answer.
        twice = predicting and learning and (plan.average or looks_ahead(rule))
        for turn in range(1 + twice):
            answering = predicting and turn == 0
            for output in range(n_outputs):
                scores[output] = _score(rule, plan, weights, inputs, count, output, answering)
            if plan.target == MULTICLASS:
                _softmax(scores, n_outputs)
            if answering:
                for output in range(n_outputs):
                    answers[event, output] = _answer(plan, weights, scores[output])
        if learning:
            _learn(rule, plan, weights, inputs, count, scores, n_outputs, y[event], w[event])
            if plan.scale:
                observe_numbers(rows, order[event], weights.statistics)
    return count


@helper
def answering_weight(plan: Plan, weights: Weights, slot: Any) -> Any:
    table = weights.table
    if plan.average:
        return table[slot, 0] - table[slot, table.shape[1] - 1] / max(weights.counters[STEPS], 1.0)
    return table[slot, 0]


@helper
def intercept_slot(weights: Weights, output: int) -> Any:
    return np.uint64(len(weights.table) - 1 - output)


@helper
def prior(plan: Plan, weights: Weights, output: int) -> float:
    if not plan.from_prior:
        return 0.0
    totals = weights.class_totals
    return math.log((totals[1] + 1.0) / (totals[0] + 1.0) if plan.target == BINARY else totals[output] + 1.0)


@helper
def _score(
    rule: Any, plan: Plan, weights: Weights, inputs: Inputs, count: int, output: int, answering: bool
) -> float:
    table, bias = weights.table, intercept_slot(weights, output)
    total = 0.0
    if answering and (plan.average or looks_ahead(rule)):
        for index in range(count):
            slot = np.uint64((inputs.keys[index] & plan.mask) + output)
            total += answering_weight(plan, weights, slot) * inputs.values[index]
        total += answering_weight(plan, weights, bias)
    else:
        for index in range(count):
            total += (
                peek(rule, table, np.uint64((inputs.keys[index] & plan.mask) + output)) * inputs.values[index]
            )
        total += peek(rule, table, bias)
    return total + prior(plan, weights, output)


@helper
def _softmax(scores: Array, n_outputs: int) -> None:
    largest, total = -np.inf, 0.0
    for output in range(n_outputs):
        largest = max(largest, scores[output])
    for output in range(n_outputs):
        scores[output] = math.exp(scores[output] - largest)
        total += scores[output]
    for output in range(n_outputs):
        scores[output] /= total


@helper
def _answer(plan: Plan, weights: Weights, score: float) -> float:
    if plan.target == BINARY:
        return sigmoid(score)
    if plan.target == REGRESSION and plan.scale:
        score = (
            weights.target_statistics[0, scaling.CENTRE]
            + weights.target_statistics[0, scaling.SPREAD] * score
        )
    return score


@helper
def _learn(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    count: int,
    scores: Array,
    n_outputs: int,
    y: float,
    w: float,
) -> None:
    counters = weights.counters
    rate = rate_at(plan.schedule, counters[STEPS])
    if plan.automatic:
        rate *= _row_pace(inputs, count)
    counters[L1_OWED] += plan.l1 * rate
    rate = pace(rule, rate, counters[STEPS])
    if plan.target != REGRESSION:
        weights.class_totals[int(y)] += w
    elif plan.scale:
        label, y = y, min(max(scaling.standardise(weights.target_statistics, 0, y), -MAX_TARGET), MAX_TARGET)
        scaling.observe(weights.target_statistics, 0, label)
    if plan.target == MULTICLASS and y == n_outputs:
        scores[n_outputs] = 0.0
        n_outputs += 1
        counters[N_CLASSES] = n_outputs
    for output in range(n_outputs):
        if plan.target == MULTICLASS:
            error = scores[output] - (1.0 if output == y else 0.0)
            if plan.automatic and abs(error) < NEGLIGIBLE:
                continue
        else:
            error = slope(plan.loss, y, scores[0])
        _step_all(
            rule, plan, weights, inputs, count, output, min(max(w * error, -MAX_SLOPE), MAX_SLOPE), rate
        )
    counters[STEPS] += 1.0


@helper
def _row_pace(inputs: Inputs, count: int) -> float:
    """Many inputs move the score together, so each takes a smaller step."""
    squares = 1.0
    for index in range(count):
        squares += inputs.values[index] * inputs.values[index]
    return 1.0 / math.sqrt(1.0 + squares / 16.0)


@helper
def _step_all(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    count: int,
    output: int,
    error: float,
    rate: float,
) -> None:
    table, t = weights.table, weights.counters[STEPS]
    real, last = table.dtype.type, table.shape[1] - 1
    if plan.l1 == 0 and plan.l2 == 0 and not plan.average:
        for index in range(count):
            slot = np.uint64((inputs.keys[index] & plan.mask) + output)
            step(rule, table, slot, real(error * inputs.values[index]), real(rate))
    else:
        for index in range(count):
            slot = np.uint64((inputs.keys[index] & plan.mask) + output)
            before = table[slot, 0]
            gradient = error * inputs.values[index] + plan.l2 * peek(rule, table, slot)
            step(rule, table, slot, real(min(max(gradient, -MAX_GRADIENT), MAX_GRADIENT)), real(rate))
            if plan.l1 > 0:
                _pay_l1(table, slot, last - plan.average, weights.counters[L1_OWED])
            if plan.average:
                table[slot, last] += t * (table[slot, 0] - before)
    slot = intercept_slot(weights, output)
    before = table[slot, 0]
    if plan.plain_intercept:
        table[slot, 0] -= rate_at(plan.intercept_schedule, t) * error
    else:
        step(rule, table, slot, real(error), real(rate))
    if plan.average:
        table[slot, last] += t * (table[slot, 0] - before)


@helper
def _pay_l1(table: Array, slot: Any, paid: int, owed: float) -> None:
    """The cumulative penalty of Tsuruoka et al. 2009: move towards zero by what is still owed."""
    before = table[slot, 0]
    if before > 0:
        table[slot, 0] = max(0.0, before - (owed + table[slot, paid]))
    elif before < 0:
        table[slot, 0] = min(0.0, before + (owed - table[slot, paid]))
    table[slot, paid] += table[slot, 0] - before
