import numpy as np
import pytest

from streamml import InputError
from streamml.core import model_file
from streamml.snapshot import Reservoir, Stratified, Window


def labelled_positions(n_rows):
    """Three classes: common, every tenth row, and every five-hundredth."""
    positions = np.arange(n_rows)
    return np.column_stack([1.0 * (positions % 10 == 0) + (positions % 500 == 0), positions])


@pytest.mark.parametrize("empty", [Window(70), Reservoir(70), Reservoir(70, half_life=200), Stratified(70)])
def test_batching_and_saving_change_nothing(empty):
    rows, whole, pieces = labelled_positions(3000), empty.clone(), empty.clone()
    whole.add(rows)
    for piece in np.split(rows, np.sort(np.random.default_rng(0).integers(3000, size=30))):
        pieces = model_file.loads(model_file.dumps(pieces))
        pieces.add(piece)
    assert model_file.dumps(pieces) == model_file.dumps(whole)
    assert whole.held == 70
    np.testing.assert_array_equal(whole.rows(), rows[whole.positions()])
    np.testing.assert_array_equal(whole.rows(since=2900), whole.rows()[whole.positions() >= 2900])


def test_a_window_holds_the_last_rows_and_widens():
    window = Window(3)
    window.add([[1], [2], [3]])
    window.add([[4, 40]])
    window.add([[5]])
    np.testing.assert_array_equal(window.rows(), [[3, np.nan], [4, 40], [5, np.nan]])


def test_a_reservoir_is_uniform():
    sample = Reservoir(4000)
    sample.add(labelled_positions(100_000))
    assert np.abs(np.bincount(sample.positions() // 10_000) - 400).max() < 70


def test_the_half_life_halves_a_rows_chance():
    sample = Reservoir(4000, half_life=10_000)
    sample.add(labelled_positions(200_000))
    by_age = np.bincount((199_999 - sample.positions()) // 10_000)
    np.testing.assert_allclose(by_age[:3], [2000, 1000, 500], rtol=0.12)


def test_strata_share_the_room_stay_uniform_and_are_reweighted():
    rows, sample = labelled_positions(100_000), Stratified(2200)
    sample.add(rows)
    classes = sample.rows()[:, 0].astype(int)
    np.testing.assert_allclose(np.bincount(classes), [1000, 1000, 200], atol=1)
    np.testing.assert_allclose(np.bincount(classes, sample.weights()) / 2200, [0.9, 0.098, 0.002])
    for stratum in (0, 1):
        assert abs(sample.positions()[classes == stratum].mean() - 50_000) < 3000


def test_bad_settings_and_rows_are_refused():
    for make in (lambda: Window(0), lambda: Window(2.5), lambda: Reservoir(1000, half_life=10)):
        with pytest.raises(InputError):
            make()
    with pytest.raises(InputError, match="class"):
        Stratified(5).add([[-1.0]])
