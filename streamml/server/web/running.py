"""Starting and stopping the server."""

import asyncio
import contextlib
import gc
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import uvicorn
import uvloop

from streamml.core.errors import InputError
from streamml.engine.lineup import save_models
from streamml.engine.watching import Watcher
from streamml.server.web.access import Access
from streamml.server.web.answers import answer_batch, answer_dicts
from streamml.server.web.app import MAX_BODY, App
from streamml.server.web.bodies import Body
from streamml.server.web.gate import Gate
from streamml.server.web.live_loop import LiveLoop, LiveScores
from streamml.server.web.service import MAX_QUEUE, Service
from streamml.server.web.store import Store

_SWITCH_SECONDS = 0.0005  # how long the learner's thread may keep a prediction waiting for the interpreter
_GRACE_SECONDS = 10


def serve(
    store: Store,
    watcher: Watcher,
    announce: Callable[[str], None],
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    max_body: int = MAX_BODY,
    max_queue: int = MAX_QUEUE,
    save: str | None = None,
) -> None:
    """Serve until Ctrl-C, SIGTERM or `watcher.stop`. `announce` is given the URL once all is ready."""
    access = Access(host, token)
    with _bound(host, port) as listener, store, watcher.catching_signals(), contextlib.ExitStack() as stack:
        _warm_up(store.loop, store.settings)
        stack.enter_context(_short_pauses())
        service = Service(store, watcher, max_queue)
        app = App(service, access, max_body)
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=75,  # longer than proxies keep theirs, or they would send into a closing one
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        listener.listen(config.backlog)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvloop.run(_run(_Server(config, watcher), app, service, listener))
        if service.failure:
            raise service.failure
        if save:
            save_models(store.loop.models, save)


class _Server(uvicorn.Server):
    """It stops when the watcher is stopped, and leaves signals to that."""

    def __init__(self, config: uvicorn.Config, watcher: Watcher) -> None:
        super().__init__(config)
        self._watcher = watcher

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._watcher.stopped_by is not None


async def _run(server: _Server, app: App, service: Service, listener: socket.socket) -> None:
    async with asyncio.TaskGroup() as tasks:
        chores = [tasks.create_task(service.keep_time()), tasks.create_task(app.end_stalled())]
        await server.serve([listener])
        for chore in chores:
            chore.cancel()
    await service.close()


@contextlib.contextmanager
def _short_pauses() -> Iterator[None]:
    before = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # a full collection would otherwise walk all that is imported
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(before)


def _bound(host: str, port: int) -> socket.socket:
    """Bound but not listening, so that a taken port is found first, and clients are refused until ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1" if host.lower() == "localhost" else host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot use {host} port {port}: {error.strerror}; change --host or --port"
        ) from None
    return listener


def _warm_up(live: LiveLoop, settings: Mapping[str, Any]) -> None:
    """Load the kernels and libraries now, on throwaway models, so that the first requests need not."""
    assert live.join is not None
    models: dict[str, Any] = {name: model.clone() for name, model in live.models.items()}  # type: ignore[attr-defined]
    scorers: dict[str, Any] = {name: LiveScores(live.target) for name in models}
    loop = LiveLoop(models, live.roles, live.join.clone(), live.target, live.positive, scorers)
    gate, row = (
        Gate(loop, settings),
        {"number": 1.5, "category": "a", **dict.fromkeys(loop.served.columns, 1)},
    )
    with contextlib.suppress(InputError):  # the model may want other columns
        for x in ([row], pa.RecordBatch.from_pylist([row])):
            loop.learn([gate.check("learn", Body(1, x, [1], [True], None), 1).entry])
        answer_batch(loop.served, Body(1, x, None, None, None))
        answer_dicts(loop.served, Body(16, [row] * 16, None, None, None))
        answer_dicts(live.served, Body(1, [{}], None, None, None))
