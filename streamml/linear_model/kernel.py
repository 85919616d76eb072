"""The one loop of all linear models: for each event, score the row, then step its weights."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import OPTIONS, helper, lean_kernel, prefetch
from streamml.core.softmax import softmax
from streamml.features import scaling
from streamml.features.expansion import Inputs, expand, is_sampled, observe_numbers
from streamml.features.rows import Rows
from streamml.linear_model.gain import gain_of, learn_gain
from streamml.optim.losses import LossRule, sigmoid, slope
from streamml.optim.rules import AdaGradRule, adagrad_change, adagrad_squares, looks_ahead, pace, peek, step
from streamml.optim.schedulers import Schedule, rate_at

BINARY, MULTICLASS, REGRESSION = range(3)
STEPS, L1_OWED, N_CLASSES = range(3)  # in `Weights.counters`
MAX_SLOPE = 1e12
MAX_GRADIENT = 1e120  # with inputs below 1e100, nothing overflows even if the steps diverge
MAX_TARGET = 30.0  # in spreads: how far one numeric label can pull
NEGLIGIBLE = 1e-4  # the default optimiser skips a class whose probability is this near right
AHEAD = 8  # rows are expanded this many at a time, so that their weights are in the cache when needed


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
    calibrated: bool  # the score is multiplied by a learned gain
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
    gain: Array
    heads: Array  # with many classes, whether a feature starts at a slot: merging needs it to reorder them


@lean_kernel
def run_events(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    bounds: Array,
    scores: Array,
    rows: Rows,
    order: Array,
    actions: Array,
    y: Array,
    w: Array,
    answers: Array,
) -> None:
    """`inputs` has room for `AHEAD` rows, and `bounds` says where each one's inputs start."""
    for first in range(0, len(order), AHEAD):
        end, n_learned = min(first + AHEAD, len(order)), int(weights.counters[STEPS])
        # The statistics do not depend on the weights, so they may run ahead of them.
        for event in range(first, end):
            start = bounds[event - first]
            stop, news = expand(rows, order[event], plan.scale, weights.statistics, inputs, start)
            bounds[event - first + 1] = stop
            for index in range(start, stop):
                prefetch(weights.table, _slot(plan, inputs, index, 0))
            if actions[event] & LEARN != 0 and w[event] > 0:
                sampled = is_sampled(n_learned)
                n_learned += 1
                if plan.scale and (news or sampled):
                    observe_numbers(rows, order[event], weights.statistics, sampled)
        for event in range(first, end):
            learning, predicting = actions[event] & LEARN != 0 and w[event] > 0, actions[event] & PREDICT != 0
            span = (bounds[event - first], bounds[event - first + 1])
            n_outputs = int(weights.counters[N_CLASSES]) if plan.target == MULTICLASS else 1
            offset = prior(plan, weights, 0) if plan.target == BINARY else 0.0
            # Averaged or looked-ahead weights make the score for learning differ from the answer.
            differs = plan.average or looks_ahead(rule)
            for turn in range(predicting + learning if differs else int(predicting or learning)):
                answering = predicting and turn == 0
                squares = _score(rule, plan, weights, inputs, span, scores, n_outputs, answering and differs)
                if answering:
                    for output in range(n_outputs):
                        answers[event, output] = _answer(plan, weights, scores[output], offset)
            if learning:
                if plan.calibrated:
                    learn_gain(weights.gain, scores[0], offset, y[event], w[event])
                scores[0] += offset
                _learn(rule, plan, weights, inputs, span, squares, scores, n_outputs, y[event], w[event])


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
def _slot(plan: Plan, inputs: Inputs, index: int, output: int) -> Any:
    return np.uint64((inputs.keys[np.uint64(index)] & plan.mask) + output)


@helper
def _score(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    span: tuple[int, int],
    scores: Array,
    n_outputs: int,
    settled: bool,
) -> float:
    """Fill `scores`, from the answering weights if `settled`. Returns the inputs' sum of squares."""
    table = weights.table
    squares = table.dtype.type(0.0)
    for output in range(n_outputs):
        total, squares, bias = table.dtype.type(0.0), table.dtype.type(0.0), intercept_slot(weights, output)
        for index in range(span[0], span[1]):
            slot, value = _slot(plan, inputs, index, output), inputs.values[np.uint64(index)]
            weight = answering_weight(plan, weights, slot) if settled else peek(rule, table, slot)
            total += table.dtype.type(weight) * value
            squares += value * value
        intercept = answering_weight(plan, weights, bias) if settled else peek(rule, table, bias)
        scores[output] = (
            total + intercept + (prior(plan, weights, output) if plan.target == MULTICLASS else 0.0)
        )
    if plan.target == MULTICLASS:
        softmax(scores, n_outputs)
    return squares  # type: ignore[no-any-return]


@helper
def _answer(plan: Plan, weights: Weights, score: float, offset: float) -> float:
    if plan.target == BINARY:
        return sigmoid(offset + gain_of(weights.gain) * score)
    if plan.target == REGRESSION and plan.scale:
        target = weights.target_statistics
        score = target[0, scaling.CENTRE] + target[0, scaling.SPREAD] * score
    return score


@helper
def _learn(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    span: tuple[int, int],
    squares: float,
    scores: Array,
    n_outputs: int,
    y: float,
    w: float,
) -> None:
    counters = weights.counters
    rate = rate_at(plan.schedule, counters[STEPS])
    if plan.automatic:  # many inputs move the score together, so each takes a smaller step
        crowding = 1.0 + squares / 16.0
        rate /= min(crowding, 2.0 * math.sqrt(crowding))
    counters[L1_OWED] += plan.l1 * rate
    rate = pace(rule, rate, counters[STEPS])
    if plan.target != REGRESSION:
        weights.class_totals[int(y)] += w
    elif plan.scale:
        label, y = y, min(max(scaling.standardise(weights.target_statistics, 0, y), -MAX_TARGET), MAX_TARGET)
        scaling.observe(weights.target_statistics, 0, label)
    if plan.target == MULTICLASS:
        for index in range(span[0], span[1]):
            weights.heads[_slot(plan, inputs, index, 0)] = True
        if y == n_outputs:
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
        _step_all(rule, plan, weights, inputs, span, output, min(max(w * error, -MAX_SLOPE), MAX_SLOPE), rate)
    counters[STEPS] += 1.0


@helper
def _step_all(
    rule: Any,
    plan: Plan,
    weights: Weights,
    inputs: Inputs,
    span: tuple[int, int],
    output: int,
    error: float,
    rate: float,
) -> None:
    table, t = weights.table, weights.counters[STEPS]
    real, last = table.dtype.type, table.shape[1] - 1
    if plan.l1 == 0 and plan.l2 == 0 and not plan.average:
        _step_each(rule, plan, table, inputs, span, output, real(error), real(rate))
    else:
        for index in range(span[0], span[1]):
            slot = _slot(plan, inputs, index, output)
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


def _step_each(
    rule: Any,
    plan: Plan,
    table: Array,
    inputs: Inputs,
    span: tuple[int, int],
    output: int,
    error: float,
    rate: float,
) -> None:
    for index in range(span[0], span[1]):
        step(rule, table, _slot(plan, inputs, index, output), error * inputs.values[np.uint64(index)], rate)


def _step_each_in_stages(
    rule: Any,
    plan: Plan,
    table: Array,
    inputs: Inputs,
    span: tuple[int, int],
    output: int,
    error: float,
    rate: float,
) -> None:
    """The same for AdaGrad, whose roots and divisions are much faster in a loop of their own."""
    values, spare = inputs.values, inputs.spare
    for index in range(span[0], span[1]):
        at = np.uint64(index)
        spare[at] = adagrad_squares(rule, table, _slot(plan, inputs, index, output), error * values[at])
    for index in range(span[0], span[1]):
        at = np.uint64(index)
        spare[at] = adagrad_change(rule, spare[at], error * values[at], rate)
    for index in range(span[0], span[1]):
        table[_slot(plan, inputs, index, output), 0] -= spare[np.uint64(index)]


@overload(_step_each, strict=False, jit_options={"forceinline": True, **OPTIONS})
def _choose_steps(rule, *_arguments):  # type: ignore[no-untyped-def]
    return _step_each_in_stages if rule.instance_class is AdaGradRule else _step_each


@helper
def _pay_l1(table: Array, slot: Any, paid: int, owed: float) -> None:
    """The cumulative penalty of Tsuruoka et al. 2009: move towards zero by what is still owed."""
    before = table[slot, 0]
    if before > 0:
        table[slot, 0] = max(0.0, before - (owed + table[slot, paid]))
    elif before < 0:
        table[slot, 0] = min(0.0, before + (owed - table[slot, paid]))
    table[slot, paid] += table[slot, 0] - before
