"""How a run reports to whoever started it, and how it is asked to stop."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Iterator
from typing import Any


class Watcher:
    """Override `warn` and `progress` to show them elsewhere. Any thread may call `stop`."""

    stopped_by: int | None = None  # a signal's number

    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)

    def progress(self, rows: int, share: float | None) -> None:
        """Called after each chunk, with the share of the source read where that is known."""

    def stop(self, signal_number: int = signal.SIGINT) -> None:
        """End the run after the chunk in hand, with a checkpoint if it keeps them."""
        self.stopped_by = signal_number

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Turn Ctrl-C and SIGTERM into `stop`. A second one ends the run at once."""

        def handle(number: int, _frame: Any) -> None:
            if self.stopped_by:
                raise KeyboardInterrupt
            self.stop(number)

        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        before = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
