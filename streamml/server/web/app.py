"""The ASGI application. It uses no framework, whose routing and validation would cost more than the rest."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from streamml.core.errors import BadRowsError, InputError
from streamml.server.web import live_page, monitoring, openapi
from streamml.server.web.access import Access
from streamml.server.web.answers import dumps
from streamml.server.web.bodies import ACTIONS, ARROW, JSON
from streamml.server.web.refusal import RETRY_SOON, Refusal
from streamml.server.web.service import Service

MAX_BODY = 64 << 20
BODY_SECONDS = 60
_BODIES_AT_ONCE = 4  # of the largest size, being received or answered
_SHOWN_ROWS = 20
_PAGE_SECONDS = 2
_HTML = "text/html; charset=utf-8"
_ACTIONS = {f"/{action}": action for action in ACTIONS}
_IS_ARROW = {JSON.encode(): False, ARROW.encode(): True}
_READING_HEADERS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))

Receive = Callable[[], Awaitable[dict[str, Any]]]


class App:
    def __init__(self, service: Service, access: Access, max_body: int = MAX_BODY) -> None:
        self._service, self._access, self._max_body = service, access, max_body
        self._monitor = monitoring.Monitor(service)
        self._held_bytes = 0
        self._receiving: dict[asyncio.Task[Any], float] = {}
        self._page, self._page_until, self._drawing = b"", 0.0, asyncio.Lock()
        self._pages: dict[str, tuple[str, Callable[[], Awaitable[bytes]]]] = {
            "/": (_HTML, self._report),
            "/docs": (_HTML, lambda: asyncio.to_thread(openapi.docs_page)),
            "/health": (JSON, self._health),
            "/metrics": (monitoring.CONTENT_TYPE, lambda: asyncio.to_thread(self._monitor.render)),
            "/model": ("application/octet-stream", service.saved_model),
            "/openapi.json": (JSON, lambda: asyncio.to_thread(dumps, openapi.document())),
        }

    async def __call__(self, scope: Any, receive: Receive, send: Callable[[Any], Awaitable[None]]) -> None:
        started, path, method = time.perf_counter(), scope["path"], scope["method"]
        headers, status = dict(scope["headers"]), 200
        more: Sequence[tuple[bytes, bytes]] = ()
        try:
            self._access.check(method, path, headers)
            if method == "POST" and path in _ACTIONS:
                kind, content = await self._post(_ACTIONS[path], headers, receive)
            else:
                (kind, content), more = await self._get(method, path), _READING_HEADERS
        except Refusal as refusal:
            status, kind, content, more = refusal.status, JSON, _error(refusal), refusal.headers
        except InputError as error:
            status, kind, content = 422, JSON, _error(error)
        except Exception:
            self._monitor.count(path, 500, time.perf_counter() - started)
            raise
        fields = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(content)), *more]
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": content})
        known = path in _ACTIONS or path in self._pages
        self._monitor.count(path if known else "other", status, time.perf_counter() - started)

    async def _post(self, action: str, headers: dict[bytes, bytes], receive: Receive) -> tuple[str, bytes]:
        # A page in a browser can send neither type without asking first, and is never told yes.
        is_arrow = _IS_ARROW.get(headers.get(b"content-type", b"").partition(b";")[0].strip().lower())
        if is_arrow is None or b"content-encoding" in headers:
            raise Refusal(415, f"send Content-Type: {JSON} or {ARROW}, and no Content-Encoding")
        self._check_size(int(headers.get(b"content-length", 0)))
        wants_json = is_arrow and headers.get(b"accept", b"").startswith(JSON.encode())
        pieces, size, more = [], 0, True
        # A timer for each request would cost a tenth of its time, so `end_stalled` watches them all.
        task = asyncio.current_task()
        assert task is not None
        self._receiving[task] = time.monotonic()
        try:
            while more:
                message = await receive()
                if message["type"] != "http.request":
                    raise Refusal(400, "the connection closed before the body had come")
                pieces.append(piece := message["body"])
                size, more = size + len(piece), message["more_body"]
                self._held_bytes += len(piece)
                self._check_size(size)
                if more and self._held_bytes > _BODIES_AT_ONCE * max(self._max_body, MAX_BODY):
                    raise Refusal(429, "too many large requests are under way; retry soon", RETRY_SOON)
            del self._receiving[task]
            content = b"".join(pieces)
            pieces.clear()
            return await self._service.post(action, content, is_arrow, wants_json)
        except asyncio.CancelledError:
            if task not in self._receiving:
                raise
            raise Refusal(408, f"the body did not come within {BODY_SECONDS} seconds") from None
        finally:
            self._receiving.pop(task, None)
            self._held_bytes -= size

    async def end_stalled(self) -> None:
        """Give up on the requests whose body is overdue, for as long as this runs."""
        while True:
            await asyncio.sleep(0.5)
            for task, since in self._receiving.items():
                if time.monotonic() - since > BODY_SECONDS:
                    task.cancel()

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Refusal(413, f"the body is over {self._max_body:,} bytes; split it, or raise --max-body")

    async def _get(self, method: str, path: str) -> tuple[str, bytes]:
        if path in _ACTIONS:
            raise Refusal(405, f"{path} takes POST", (b"allow", b"POST"))
        if path not in self._pages:
            raise Refusal(404, "there is no such path; /docs lists them")
        if method not in ("GET", "HEAD"):
            raise Refusal(405, f"{path} takes GET", (b"allow", b"GET, HEAD"))
        kind, make = self._pages[path]
        return kind, await make()

    async def _health(self) -> bytes:
        if self._service.failure or "journal" in self._service.warnings:
            raise Refusal(503, "events cannot be accepted; see the server's log", RETRY_SOON)
        return dumps({"status": "ok"})

    async def _report(self) -> bytes:
        """However many watch the page, it is drawn only now and then."""
        service = self._service
        async with self._drawing:
            if time.monotonic() >= self._page_until:
                state = service.loop, list(service.latest_rows), list(service.warnings.values())
                self._page = await asyncio.to_thread(live_page.render_page, *state)
                self._page_until = time.monotonic() + _PAGE_SECONDS
        return self._page


def _error(error: Exception) -> bytes:
    answer: dict[str, Any] = {"error": str(error)}
    if isinstance(error, BadRowsError):
        answer["rows"] = dict(itertools.islice(error.reasons.items(), _SHOWN_ROWS))
    return dumps(answer)
