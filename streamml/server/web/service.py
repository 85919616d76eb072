"""What each request does, in which order, and on which thread. All of it runs on the event loop."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from streamml.core import model_file
from streamml.engine.findings import urgent_warnings
from streamml.engine.watching import Watcher
from streamml.server.web.answers import answer_batch, answer_dicts, dumps, to_stream
from streamml.server.web.bodies import ARROW, JSON, Body, read_arrow, read_json
from streamml.server.web.gate import Entry
from streamml.server.web.live_page import KEPT_ROWS, some_rows
from streamml.server.web.refusal import RETRY_SOON, Refusal
from streamml.server.web.rounds import Rounds
from streamml.server.web.store import Store, to_record

MAX_QUEUE = 100_000
MAX_QUEUED_BYTES = 256 << 20
MAX_PROBABILITIES = 1 << 25  # rows times classes, in one request
_SMALL_BODY = 16 << 10  # is handled on the event loop, as a thread would cost more than the work
_GATHER_SECONDS = 0.02  # a round costs much the same for one small request as for many
_BUSY_PREDICTIONS = 200  # single ones in a tick, from which on labels are gathered to leave them the core
_TICK_SECONDS = 0.25


class Service:
    """`watcher` hears of trouble with the disk, and is stopped if the learner fails."""

    def __init__(self, store: Store, watcher: Watcher, max_queue: int = MAX_QUEUE) -> None:
        self.store, self.loop, self.max_queue = store, store.loop, max_queue
        self._watcher, self._model, self._clock = watcher, store.loop.served, store.clock
        self._turn = asyncio.Lock()  # one request at a time is checked, timed and numbered
        self._disk = Rounds[None]("journal", lambda _: store.journal.commit())
        self._learner = Rounds[Entry]("learner", self._learn)
        self.queued = self._queued_bytes = self._n_single = 0
        self._label_delay = 0.0
        self.rows = dict.fromkeys(("predict", "label", "learn"), 0)
        self.latest_rows: deque[Any] = deque(maxlen=KEPT_ROWS)  # for the page
        self.warnings: dict[str, str] = {}  # by cause
        self.failure: Exception | None = None

    async def post(self, action: str, content: bytes, is_arrow: bool, wants_json: bool) -> tuple[str, bytes]:
        """The type and the content of the answer. Whatever the request changed is on disk by then."""
        small = len(content) <= _SMALL_BODY and not is_arrow
        if small:
            body = read_json(action, content)
            if action == "predict" and body.single and body.id is None:
                content = dumps(answer_dicts(self._model, body)[0])
                self.rows[action] += 1
                self._n_single += 1
                return JSON, content
        elif is_arrow:
            batch = await asyncio.to_thread(read_arrow, content)
            body = await asyncio.to_thread(self.store.gate.split, action, batch)
        else:
            body = await asyncio.to_thread(read_json, action, content)
        if body.n_rows * len(self.loop.reader.classes) > MAX_PROBABILITIES:
            raise Refusal(413, "these are too many rows for a model with so many classes; send fewer")
        answer = JSON, dumps({"accepted": body.n_rows})
        if action == "predict":
            answer = await _call(small, lambda: self._predict(body, is_arrow, wants_json))
        if body.n_rows and (action != "predict" or body.id is not None):
            await self._accept(action, content, body, batch if is_arrow else None, small)
        self.rows[action] += body.n_rows
        return answer

    async def saved_model(self) -> bytes:
        """The bytes of a model file, with all that was accepted so far."""
        await self._tick()
        return await self._learner.run(lambda: model_file.dumps(self.loop.for_saving().served))  # type: ignore[no-any-return]

    async def keep_time(self) -> None:
        """End waits and make checkpoints, also while no request comes."""
        while not self.failure:
            self._n_single = 0
            await asyncio.sleep(_TICK_SECONDS)
            self._label_delay = _GATHER_SECONDS if self._n_single >= _BUSY_PREDICTIONS else 0.0
            await self._tick()
            if self.store.checkpoint_due:
                await self._learner.run(self._checkpoint)
            if "journal" in self.warnings:
                with contextlib.suppress(OSError):
                    await asyncio.shield(self._disk.add(None))
                    self._note("journal", None)
            self._note("pending", next(urgent_warnings(self.loop), None))

    async def close(self) -> None:
        await self._tick()
        self._learner.close()
        self._disk.close()
        if not self.failure:
            self.store.checkpoint()

    def _predict(self, body: Body, is_arrow: bool, wants_json: bool) -> tuple[str, bytes]:
        if is_arrow:
            batch = answer_batch(self._model, body)
            return (JSON, dumps(batch.to_pylist())) if wants_json else (ARROW, to_stream(batch))
        answers = answer_dicts(self._model, body)
        return JSON, dumps(answers[0] if body.single else answers)

    async def _accept(self, action: str, content: bytes, body: Body, batch: Any, small: bool) -> None:
        if self.queued >= self.max_queue or self._queued_bytes >= MAX_QUEUED_BYTES:
            raise Refusal(429, "the queue of requests to be learned is full; retry soon", RETRY_SOON)
        size, learned = len(content), None
        self._count(1, size)
        # A prediction waits for the disk alone, and a label for the learner too.
        delay = self._label_delay
        disk_delay, learner_delay = (0.0, _GATHER_SECONDS) if action == "predict" else (delay, delay)
        try:
            async with self._turn:
                if batch is not None:  # by the columns known now, as it will be after a restart
                    body = self.store.gate.split(action, batch)
                entry = await _call(small, lambda: self._admit(action, content, body, batch is not None))
                if not entry.n_rows:
                    return
                learned = self._learner.add(entry, learner_delay)
            if entry.x is not None:
                self.latest_rows.extend(some_rows(entry.x))
            await self._disk.add(None, disk_delay)
        except OSError as error:
            self._note("journal", f"the journal cannot be written ({error.strerror}); free some disk space")
            raise Refusal(
                503, f"{self.warnings['journal']}, then retry with the same ids", RETRY_SOON
            ) from None
        finally:
            if learned is None or learned.done():
                self._count(-1, -size)
            else:
                learned.add_done_callback(lambda _: self._count(-1, -size))
        self._note("journal", None)
        if action != "predict":
            await learned
        if self.failure:
            raise Refusal(503, "the server is stopping after a failure; retry with the same ids", RETRY_SOON)

    def _admit(self, action: str, content: bytes, body: Body, is_arrow: bool) -> Entry:
        checked = self.store.gate.check(action, body, self._now())
        if checked.entry.n_rows:
            self.store.journal.append(to_record(action, is_arrow, checked.entry.time, content))
            self.store.gate.admit(checked)
            self._clock = checked.entry.end
        return checked.entry

    def _now(self) -> int:
        """Microseconds since 1970, which never go back, whatever the system's clock does."""
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return self._clock

    async def _tick(self) -> None:
        async with self._turn:
            learned = self._learner.add(Entry(self._now()))
        await asyncio.shield(learned)

    def _count(self, n_requests: int, n_bytes: int) -> None:
        self.queued += n_requests
        self._queued_bytes += n_bytes

    def _learn(self, entries: list[Entry]) -> None:
        try:
            if not self.failure:
                self.store.learn(entries)
        except Exception as error:  # the state in memory is in doubt now, but that on disk is whole
            self.failure = error
            self._watcher.stop()

    def _checkpoint(self) -> None:
        try:
            if not self.failure:
                self.store.checkpoint()
            self._note("checkpoint", None)
        except OSError as error:
            self._note("checkpoint", f"no checkpoint can be written ({error.strerror}), so the journal grows")

    def _note(self, cause: str, message: str | None) -> None:
        if message is None:
            self.warnings.pop(cause, None)
        elif self.warnings.get(cause) != message:
            self.warnings[cause] = message
            self._watcher.warn(message)


async def _call(at_once: bool, work: Callable[[], Any]) -> Any:
    return work() if at_once else await asyncio.to_thread(work)
