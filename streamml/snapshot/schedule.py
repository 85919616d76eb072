"""When to refit."""

import math

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import lean_kernel
from streamml.core.sizes import whole
from streamml.core.state import Settings
from streamml.optim.settings import within

COUNT, MEAN, VARIANCE, EXCESS, RISING = range(5)  # the state of `watch_losses`
_MEMORY, _WARM_UP, _CLIP, _SLACK, _ALARM = 2000.0, 100.0, 4.0, 0.3, 30.0


class Schedule(Settings):
    """Fit after `first` rows learned, then whenever their count has doubled, but at least `every` so many.

    Parameters
    ----------
    lag
        A fit runs in the background, and is swapped in once this share of the rows since the previous
        fit has been learned again. With 0 the row that starts a fit waits for it.
    validate
        Swap only if the new model's loss is below the old one's on the rows of the lag, which neither saw.
    on_drift
        When the loss rises for good (the test of Page 1954), start the schedule again from `first`.
        "refit" does only that; "forget" also leaves the rows from before the change out of later fits.
    wait
        Learning waits for a fit that is due, so that the model depends on the rows alone. If False, the swap
        comes at the first row after the fit ends, and runs no longer repeat exactly.

    Examples
    --------
    >>> schedule = Schedule(every=1000, first=100)
    >>> [schedule.gap_after(rows) for rows in (0, 100, 200, 800, 1600)]
    [100, 100, 200, 800, 1000]
    """

    def __init__(
        self,
        every: int = 10_000,
        first: int = 50,
        lag: float = 0.1,
        validate: bool = False,
        on_drift: str | None = None,
        wait: bool = True,
    ) -> None:
        self.every, self.first = whole("every", every, 1, 1 << 60), whole("first", first, 1, 1 << 60)
        self.lag = within("lag", lag, high=1)
        require(self.lag or not validate, "validate needs a lag above 0, whose rows it scores")
        require(on_drift in (None, "refit", "forget"), 'on_drift must be None, "refit" or "forget"')
        self.validate, self.on_drift, self.wait = bool(validate), on_drift, bool(wait)

    def gap_after(self, rows: int) -> int:
        """The rows until the next fit, when so many were learned since the start or the last drift."""
        return min(rows, self.every) if rows else self.first

    def lag_of(self, gap: int) -> int:
        return math.floor(self.lag * gap) or int(self.lag > 0)


@lean_kernel
def watch_losses(state: Array, losses: Array) -> int:
    """Add up how far each loss is above the usual. Returns the count read up to an alarm, or 0."""
    for at in range(len(losses)):
        deviation, spread = losses[at] - state[MEAN], math.sqrt(state[VARIANCE])
        if state[COUNT] >= _WARM_UP:
            surprise = min(deviation / spread, _CLIP) if spread > 0 else _CLIP * (deviation > 0)
            state[EXCESS] = max(0.0, state[EXCESS] + surprise - _SLACK)
            state[RISING] = state[RISING] + 1.0 if state[EXCESS] > 0 else 0.0
            if state[EXCESS] > _ALARM:
                return at + 1
        state[COUNT] += 1.0
        share = 1.0 / min(state[COUNT], _MEMORY)
        state[MEAN] += share * deviation
        state[VARIANCE] = (1.0 - share) * (state[VARIANCE] + share * deviation * deviation)
    return 0
