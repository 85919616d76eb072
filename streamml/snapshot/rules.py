"""A tree as nested if-statements in the columns' own names and units."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamml.snapshot.coding import Coding
from streamml.snapshot.columns import CategoryNames
from streamml.snapshot.trees import Trees


def rule_lines(
    tree: Trees, coding: Coding, columns: Sequence[str], names: CategoryNames, leaf_text: Callable[[int], str]
) -> Iterator[str]:
    waiting: list[tuple[int | str, int]] = [(int(tree.roots[0, 0]), 0)]
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, str) or node < 0:
            yield "    " * depth + (node if isinstance(node, str) else leaf_text(~node))
            continue
        doubled, _, left, right = tree.splits[node].tolist()
        place, absent_left = doubled // 2, doubled % 2 == 0
        test, for_left = _test(coding, place, tree.thresholds[node], columns[place], names)
        if absent_left == for_left:
            test = f"{test} or absent" if test else "is absent"
        first, second = (left, right) if for_left else (right, left)
        yield f"{'    ' * depth}if {printable(columns[place])} {test or 'is nothing'}:"
        waiting += [(second, depth + 1), ("else:", depth), (first, depth + 1)]


def printable(value: object) -> str:
    """Text as it is, unless it could pass for something else on a terminal."""
    return str(value) if str(value).isprintable() else repr(value)


def _test(
    coding: Coding, place: int, threshold: float, column: str, names: CategoryNames
) -> tuple[str, bool]:
    """What to ask of a present value, and whether it describes the left side. It is empty if none passes."""
    _, first, end, rest = coding.plan[place].tolist()
    if rest < 0:
        if np.isinf(threshold):
            return "", False
        return f"<= {coding.original(place, threshold):.{12 if coding.numbers[place, 0] else 6}g}", True
    for_left = bool(rest > threshold)  # list the side that unseen categories do not take
    listed = coding.keys[first:end][(coding.codes[first:end] <= threshold) == for_left]
    texts = ", ".join(map(repr, sorted(names.spell(column, listed))))
    return f"in {{{texts}}}" if texts else "", for_left
