"""Work that later steps do not depend on, done in order on another thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_MOST_WAITING = 4


class Aside:
    """Outside a `with` block, work is done on the spot."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._waiting: deque[Future[None]] = deque()

    def __enter__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "streamml-score")

    def __exit__(self, *_: object) -> None:
        assert self._pool is not None
        self._pool.shutdown()
        self._pool = None
        self.settle()

    def do(self, work: Callable[..., None], *arguments: Any) -> None:
        if self._pool is None:
            return work(*arguments)
        self._waiting.append(self._pool.submit(work, *arguments))
        self.settle(_MOST_WAITING)

    def settle(self, keep: int = 0) -> None:
        """Wait until at most `keep` pieces of work are left, and raise what any other raised."""
        while len(self._waiting) > keep:
            self._waiting.popleft().result()
