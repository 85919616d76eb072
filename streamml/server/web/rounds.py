"""Work that a thread does for many requests at once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Rounds(Generic[T]):
    """Each round takes all the items added while the one before ran. Use it from the event loop only."""

    def __init__(self, name: str, work: Callable[[list[T]], None]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1, f"streamml-{name}")
        self._items: list[T] = []
        self._next: asyncio.Future[None] | None = None
        self._running = self._due = False

    def add(self, item: T, delay: float = 0.0) -> "asyncio.Future[None]":
        """The future of the item's round, which may be put off by `delay` seconds to gather more."""
        loop = asyncio.get_running_loop()
        self._items.append(item)
        if self._next is None:
            self._next = loop.create_future()
            self._due = False
            if delay:
                loop.call_later(delay, self._hurry, self._next)
        future = self._next
        if not delay:
            self._hurry(future)
        return future

    def run(self, work: Callable[[], Any]) -> "asyncio.Future[Any]":
        """Do something else on the thread, between two rounds."""
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def close(self) -> None:
        self._thread.shutdown()

    def _hurry(self, future: "asyncio.Future[None]") -> None:
        if future is not self._next:
            return
        self._due = True
        if not self._running:
            items, self._items, self._next, self._running = self._items, [], None, True
            self.run(lambda: self._work(items)).add_done_callback(lambda ran: self._end(ran, future))

    def _end(self, ran: "asyncio.Future[Any]", future: "asyncio.Future[None]") -> None:
        self._running = False
        if self._next is not None and self._due:
            self._hurry(self._next)
        if future.cancelled():  # at shutdown, along with a request that waited for it
            return
        if error := ran.exception():
            future.set_exception(error)
        else:
            future.set_result(None)
