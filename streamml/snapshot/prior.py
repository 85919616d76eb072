"""The running prior, which answers before the first fit and for classes that came after the last."""

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import lean_kernel


@lean_kernel
def answer_classes(
    totals: Array,
    fewest: int,
    classes: Array,
    fitted: Array,
    actions: Array,
    y: Array,
    w: Array,
    answers: Array,
) -> None:
    """`fitted` has a row for each PREDICT event, and a column for each of the ascending `classes`.

    Each class seen gets half a row more than its total, as if there were at least `fewest` classes.
    """
    used = 0
    for event in range(len(actions)):
        if actions[event] & PREDICT:
            total, n_seen, left, known = 0.0, 0, 1.0, 0
            for label in range(answers.shape[1]):
                total += totals[label]
                n_seen += totals[label] > 0
            for label in range(answers.shape[1] if n_seen > len(classes) else 0):
                if known < len(classes) and classes[known] == label:
                    known += 1
                elif totals[label] > 0:
                    answers[event, label] = (totals[label] + 0.5) / (total + 0.5 * max(n_seen, fewest))
                    left -= answers[event, label]
            for output in range(len(classes)):
                answers[event, classes[output]] = fitted[used, output] * max(left, 0.0)
            used += 1
        if actions[event] & LEARN:
            totals[int(y[event])] += w[event]


@lean_kernel
def answer_mean(totals: Array, actions: Array, y: Array, w: Array, answers: Array) -> None:
    """`totals` holds the sums of the weights and of the weighted labels."""
    for event in range(len(actions)):
        if actions[event] & PREDICT and totals[0] > 0:
            answers[event, 0] = totals[1] / totals[0]
        if actions[event] & LEARN:
            totals[0] += w[event]
            totals[1] += w[event] * y[event]
