"""A load generator for 127.0.0.1 that is light enough to share a small machine with the server."""

import asyncio
import contextlib
import json
import subprocess
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import httptools

from replay.benchmarks.harness import ROOT


class Server(NamedTuple):
    port: int
    pid: int


@contextlib.contextmanager
def running(command: Sequence[object]) -> Iterator[Server]:
    """Start a server that prints its address when it is ready."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            for line in process.stderr:
                if line.startswith("serving on"):
                    yield Server(int(line.rpartition(":")[2]), process.pid)
                    return
            raise RuntimeError(f"{command} did not start")
        finally:
            process.kill()


def post(path: str, body: Any, kind: str = "application/json") -> bytes:
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {kind}\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


class _Connection(asyncio.Protocol):
    def __init__(self, answered: Callable[["_Connection"], None], statuses: Counter[int]) -> None:
        self._answered, self._statuses = answered, statuses
        self._parser = httptools.HttpResponseParser(self)
        self.due = 0.0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self._statuses[self._parser.get_status_code()] += 1
        self._answered(self)


@contextlib.asynccontextmanager
async def _connected(port: int, n_connections: int, answered: Callable[[_Connection], None]) -> Any:
    loop, statuses = asyncio.get_running_loop(), Counter[int]()
    connections = [
        (await loop.create_connection(lambda: _Connection(answered, statuses), "127.0.0.1", port))[1]
        for _ in range(n_connections)
    ]
    yield connections
    for connection in connections:
        connection.transport.close()
    if set(statuses) != {200}:
        raise RuntimeError(f"the server answered {dict(statuses)}")


async def flat_out(port: int, requests: Iterator[bytes], seconds: float, n_connections: int = 32) -> float:
    """Requests a second, when each connection sends its next request as soon as it has an answer."""
    count, busy, done = 0, n_connections, asyncio.Event()

    def answered(connection: _Connection) -> None:
        nonlocal count, busy
        count += 1
        if time.perf_counter() < start + seconds:
            connection.transport.write(next(requests))
        elif not (busy := busy - 1):
            done.set()

    async with _connected(port, n_connections, answered) as connections:
        start = time.perf_counter()
        for connection in connections:
            connection.transport.write(next(requests))
        await done.wait()
        return count / (time.perf_counter() - start)


async def paced(port: int, requests: Iterator[bytes], rate: float, seconds: float) -> list[float]:
    """Latencies at a fixed rate. Each counts from when its request was due, so a stall hides nothing."""
    latencies, waiting, idle = list[float](), deque[float](), deque[_Connection]()

    def send() -> None:
        while waiting and idle:
            connection = idle.popleft()
            connection.due = waiting.popleft()
            connection.transport.write(next(requests))

    def answered(connection: _Connection) -> None:
        latencies.append(time.perf_counter() - connection.due)
        idle.append(connection)
        send()

    async with _connected(port, 64, answered) as connections:
        idle.extend(connections)
        start, total, n_due = time.perf_counter(), int(rate * seconds), 0
        while len(latencies) < total:
            before, n_due = n_due, min(int((time.perf_counter() - start) * rate) + 1, total)
            waiting.extend(start + at / rate for at in range(before, n_due))
            send()
            await asyncio.sleep(0.001)
    return latencies
