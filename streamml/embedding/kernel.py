"""The loop of both word-vector models: each word meets its neighbours, and a pair takes one step.

Word `r` has the vector `vectors[2 r]` as a centre and `vectors[2 r + 1]` as a neighbour. A pair's score is
the dot product of the two plus their biases. Word2Vec and GloVe differ in the pairs, labels and loss.
"""

import math
from typing import NamedTuple

import numpy as np

from streamml.base.lexicon import note_spelling
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.core.lanes import add_scaled, dot
from streamml.core.random import below, random_bits, uniform
from streamml.core.slots import COUNT, Directory, admit, expect, find
from streamml.features.documents import Documents
from streamml.features.hashing import LOW_32

BIAS, SQUARES = range(2)  # columns of `Weights.extras`
TOKENS, NOISE_WRITTEN, STEPS = range(3)  # in `Weights.counters`
MAX_ERROR = 10.0
SLOWING = 0.025  # a vector's rate is lr / sqrt(1 + SLOWING * its sum of squared errors)
# The logistic function from -8 to 8; a look-up is far quicker than `exp`.
_SIGMOID = (1.0 / (1.0 + np.exp(-np.linspace(-8.0, 8.0, 1025)))).astype(np.float32)


class Plan(NamedTuple):
    """A model's settings, as the kernel reads them."""

    dimensions: int
    window: int
    min_count: int
    sample: float
    lr: float
    seed: int
    negative: int = 0  # 0 for GloVe
    x_max: float = 0.0
    alpha: float = 0.0


class Weights(NamedTuple):
    vectors: Array  # float32, padded
    extras: Array  # float32, a row for each vector
    counters: Array  # int64
    noise: Array  # int32: a ring of recent words, each as often as its count to the power 3/4


class Scratch(NamedTuple):
    pull: Array  # float32: one padded row, the gradient for a centre
    others: Array  # int64: the vectors that it is paired with
    errors: Array  # float32: the slope of the loss for each


@lean_kernel
def learn_documents(
    plan: Plan,
    weights: Weights,
    lexicon: Directory,
    spellings: Array,
    pairs: Directory,
    scratch: Scratch,
    documents: Documents,
    kept: Array,
) -> None:
    """`kept` is scratch memory, a number for each entry."""
    for document in range(len(documents.starts) - 1):
        length = 0
        for entry in range(documents.starts[document], documents.starts[document + 1]):
            if _count_word(plan, weights, lexicon, spellings, documents, entry):
                kept[length] = documents.keys[entry]
                length += 1
        for at in range(length):  # only now, as a word may lose its row to a later one
            kept[at] = find(lexicon, kept[at])
        for at in range(length):
            weights.counters[STEPS] += 1
            stream = random_bits(~plan.seed, weights.counters[STEPS])
            reach = 1 + below(stream, 0, plan.window) if plan.negative else plan.window
            for near in range(max(at - reach, 0), min(at + reach + 1, length) if plan.negative else at):
                if near == at or kept[near] < 0 or kept[at] < 0:
                    continue
                if plan.negative:
                    _skip_gram(plan, weights, kept[at], kept[near], random_bits(stream, near - at), scratch)
                    continue
                if at + 1 < length and kept[at + 1] >= 0 and kept[near + 1] >= 0:
                    expect(pairs, _pair_key(lexicon, kept[at + 1], kept[near + 1]))
                nearness = 1.0 / (at - near)
                count = pairs.counts[
                    admit(pairs, _pair_key(lexicon, kept[at], kept[near]), nearness)[0], COUNT
                ]
                # A pair comes in proportion to its count; this chance turns that into GloVe's weight.
                if uniform(stream, at - near) * count < nearness * min(count, plan.x_max) ** plan.alpha:
                    _glove(plan, weights, lexicon, kept[at], kept[near], count, 1.0, scratch)


@helper
def _count_word(
    plan: Plan, weights: Weights, lexicon: Directory, spellings: Array, documents: Documents, entry: int
) -> bool:
    """Admit the word, and say whether this occurrence is learned from."""
    key, counters = documents.keys[entry], weights.counters
    expect(lexicon, documents.keys[min(entry + 8, len(documents.keys) - 1)])
    row, is_new = admit(lexicon, key, 1.0)
    if is_new:
        note_spelling(spellings, row, documents, entry)
    counters[TOKENS] += 1
    count = lexicon.counts[row, COUNT]
    if count < plan.min_count:
        return False
    if count == plan.min_count:
        for side in range(2 * row, 2 * row + 2):
            weights.extras[side, BIAS] = weights.extras[side, SQUARES] = 0.0
            for index in range(plan.dimensions):
                draw = uniform(plan.seed ^ int(key), 2 * index + side % 2)
                weights.vectors[side, index] = (draw - 0.5) / math.sqrt(plan.dimensions)
    stream = random_bits(plan.seed, counters[TOKENS])
    # Entering with chance count ** -1/4, a word is there in proportion to count ** 3/4.
    if plan.negative and (count == plan.min_count or uniform(stream, 0) ** 4 * count < 1.0):
        weights.noise[counters[NOISE_WRITTEN] % len(weights.noise)] = row
        counters[NOISE_WRITTEN] += 1
    rarity = plan.sample * counters[TOKENS] / count
    return plan.sample == 0 or uniform(stream, 1) < math.sqrt(rarity) + rarity


@helper
def _skip_gram(plan: Plan, weights: Weights, centre: int, near: int, stream: int, scratch: Scratch) -> None:
    others, errors = scratch.others, scratch.errors
    others[0], count, size = 2 * near + 1, 1, min(weights.counters[NOISE_WRITTEN], len(weights.noise))
    # Neighbours in the ring come from one text, so each draw is far from the last.
    place, stride = (stream & 0x3FFFFFF) * size >> 26, (stream >> 27) * size >> 26
    for _ in range(plan.negative if size else 0):
        others[count] = 2 * weights.noise[place] + 1
        count += others[count] != others[0]
        place = place + stride - (size if place + stride >= size else 0)
    for index in range(count):
        score = dot(weights.vectors, 2 * centre, weights.vectors, others[index])
        if abs(score) < 8.0:
            errors[index] = _SIGMOID[int(score * 64.0 + 512.5)] - (index == 0)
        else:  # such long vectors take shorter steps, or a high rate would make them grow without end
            errors[index] = ((score > 0) - (index == 0)) * 8.0 / abs(score)
    _step(plan, weights, 2 * centre, count, scratch)


@helper
def _step(plan: Plan, weights: Weights, centre: int, count: int, scratch: Scratch) -> None:
    """Move a centre and its partners down the slopes `errors` of their scores."""
    vectors, squares = weights.vectors, 0.0
    pull, others, errors = scratch
    add_scaled(pull, 0, -1.0, pull, 0)
    for index in range(count):
        error = errors[index]
        squares += error * error
        add_scaled(pull, 0, error, vectors, others[index])
        add_scaled(
            vectors,
            others[index],
            -error * _rate(plan, weights, others[index], error * error),
            vectors,
            centre,
        )
    add_scaled(vectors, centre, -_rate(plan, weights, centre, squares), pull, 0)


@helper
def _rate(plan: Plan, weights: Weights, vector: int, squares: float) -> float:
    """AdaGrad with one sum for the whole vector: a stream has no last epoch to plan a decay by."""
    total = weights.extras[vector, SQUARES] = weights.extras[vector, SQUARES] + np.float32(squares)
    return plan.lr / np.sqrt(np.float32(1.0) + total * np.float32(SLOWING))  # type: ignore[no-any-return]


@helper
def _pair_key(lexicon: Directory, first: int, second: int) -> int:
    """Made of the words' keys, which outlast their rows. The order of the two does not matter."""
    keys = lexicon.keys[first], lexicon.keys[second]
    return min(keys) << 32 | max(keys)  # type: ignore[no-any-return]


@helper
def _glove(
    plan: Plan,
    weights: Weights,
    lexicon: Directory,
    first: int,
    second: int,
    count: float,
    share: float,
    scratch: Scratch,
) -> None:
    """A step each way on `share * (score - log count) ** 2`. The biases include the words' frequencies."""
    chance = lexicon.counts[first, COUNT] * lexicon.counts[second, COUNT] / weights.counters[TOKENS]
    target, vectors, extras = math.log(count / chance), weights.vectors, weights.extras
    for centre, near in ((2 * first, 2 * second + 1), (2 * second, 2 * first + 1)):
        score = dot(vectors, centre, vectors, near) + extras[centre, BIAS] + extras[near, BIAS]
        # A unit of error moves the score this far. Never stepping past the target keeps any rate stable.
        reach = _rate(plan, weights, centre, 0.0) * (1.0 + dot(vectors, near, vectors, near))
        reach += _rate(plan, weights, near, 0.0) * (1.0 + dot(vectors, centre, vectors, centre))
        error = min(max(score - target, -MAX_ERROR), MAX_ERROR) * min(share, 1.0 / reach)
        scratch.others[0], scratch.errors[0] = near, error
        _step(plan, weights, centre, 1, scratch)
        for vector in (centre, near):
            extras[vector, BIAS] -= error * _rate(plan, weights, vector, 0.0)


@lean_kernel
def sweep_pairs(
    plan: Plan, weights: Weights, lexicon: Directory, pairs: Directory, scratch: Scratch, order: Array
) -> None:
    """GloVe's steps for these rows of the table of pairs."""
    for row in order:
        key, count = pairs.keys[row], pairs.counts[row, COUNT]
        first, second = find(lexicon, key >> 32 & LOW_32), find(lexicon, key & LOW_32)
        if (
            min(first, second) >= 0
            and min(lexicon.counts[first, COUNT], lexicon.counts[second, COUNT]) >= plan.min_count
        ):
            _glove(
                plan,
                weights,
                lexicon,
                first,
                second,
                count,
                min(count / plan.x_max, 1.0) ** plan.alpha,
                scratch,
            )
