import copy

import numpy as np
import pytest

from streamml import InputError
from streamml.core.slots import COUNT, Slots, admit


@pytest.mark.parametrize("capacity", [1, 7, 64])
def test_the_index_always_agrees_with_the_rows(capacity):
    slots, rng = Slots(capacity), np.random.default_rng(capacity)
    universe = rng.integers(-(2**63), 2**63, 300)
    for step, key in enumerate(rng.choice(universe, 1500).tolist()):
        row, _ = admit(slots.directory, key, 1.0)
        assert slots.keys[row] == key
        if step % 50 == 0:
            held = {key: row for row, key in enumerate(slots.keys[: slots.used].tolist())}
            expected = [held.get(key, -1) for key in universe.tolist()]
            assert (
                slots.rows_of(universe).tolist()
                == copy.deepcopy(slots).rows_of(universe).tolist()
                == expected
            )


def test_frequent_keys_outlast_a_flood_and_then_give_way_to_new_ones():
    slots = Slots(64)
    for frequent in (range(8), range(10, 18)):
        for step in range(4000):
            admit(slots.directory, frequent[step // 2 % 8] if step % 2 else 10**6 * frequent[1] + step, 1.0)
        rows = slots.rows_of(np.array(frequent))
        assert rows.min() >= 0
        assert slots.counts[rows, COUNT].min() > 240


@pytest.mark.parametrize("cursor", [(5, 0), (-1, 0), (0, 4), (2, 0)])
def test_a_cursor_out_of_bounds_or_a_key_held_twice_is_refused(cursor):
    with pytest.raises(InputError):
        Slots(4)._restore({"cursor": np.array(cursor)})
