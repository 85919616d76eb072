"""A spamd server over a spam filter's `Store`."""

import asyncio
import contextlib
import ipaddress
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from streamml.core.errors import InputError, StreammlError, require
from streamml.server import spamd_protocol as protocol
from streamml.server.spamd_protocol import RefusalError, Request
from streamml.spam.explanation import Piece
from streamml.spam.inputs import Mail, user_name
from streamml.spam.mail import read_message
from streamml.spam.store import Store
from streamml.spam.verdicts import Verdict, header_block, stamp

_INLINE_BYTES = 32 << 10  # a larger message is scanned on a thread, so that it holds up no other
_REPORTED_PIECES = 10
_LINGER_SECONDS = 1.0


@dataclass(frozen=True)
class Policy:
    read_only: bool = False
    no_users: bool = False
    max_size: int = 32 << 20
    max_connections: int = 128
    timeout: float = 30.0  # for the whole of a request to arrive, and again for its answer to leave


def serve_spamd(
    store: Store, address: str | tuple[str, int], policy: Policy, log: Callable[[str], None]
) -> None:
    """Serve on a Unix socket's path or on a host and port, until SIGTERM or Ctrl-C."""
    if not policy.read_only:
        store.checkpoint()  # a folder that cannot be written shows now, not at the first TELL
    store.current().classify_one({"text": "load the kernels"})
    asyncio.run(_Server(store, policy, log).run(address))
    if not policy.read_only:
        store.checkpoint()


class _Server:
    def __init__(self, store: Store, policy: Policy, log: Callable[[str], None]) -> None:
        self.store, self.policy, self.log = store, policy, log
        self.connections: set[asyncio.Task[None] | None] = set()
        self.teacher, self.n_telling = ThreadPoolExecutor(1), 0

    async def run(self, address: str | tuple[str, int]) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        server = await (self._listen_at(address) if isinstance(address, str) else self._listen_on(*address))
        await stopping.wait()
        server.close()
        if isinstance(address, str):
            Path(address).unlink(missing_ok=True)
        if unfinished := [task for task in self.connections if task]:
            await asyncio.wait(unfinished, timeout=2 * _LINGER_SECONDS)
        self.teacher.shutdown(cancel_futures=True)

    async def _listen_on(self, host: str, port: int) -> asyncio.Server:
        try:
            server = await asyncio.start_server(self._connected, host, port, limit=protocol.MAX_LINE)
        except OSError as error:
            reason = str(error.strerror).rpartition(": ")[2]
            raise InputError(
                f"cannot listen on {host}:{port} ({reason}); use another --port, or --socket"
            ) from None
        bound = [listener.getsockname()[:2] for listener in server.sockets]
        if not all(ipaddress.ip_address(name).is_loopback for name, _ in bound):
            self.log("warning: the protocol has no passwords; whoever reaches this port can act as any user")
        self.log("listening on {}:{}".format(*bound[0]))
        return server

    async def _listen_at(self, path: str) -> asyncio.Server:
        if Path(path).is_socket():  # asyncio would take over a live one too
            with socket.socket(socket.AF_UNIX) as probe:
                require(probe.connect_ex(path), f"a server is listening on {path} already; stop it first")
        server = await asyncio.start_unix_server(self._connected, path, limit=protocol.MAX_LINE)
        Path(path).chmod(0o660)
        self.log(f"listening on {path}")
        return server

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task, limit = asyncio.current_task(), self.policy.max_connections
        self.connections.add(task)
        writer.transport.set_write_buffer_limits(0)  # so that `drain` waits for the last byte
        try:
            try:
                if len(self.connections) > limit:
                    raise RefusalError("EX_TEMPFAIL", "too many connections")
                writer.write(await self._answer(reader))
            except RefusalError as refusal:
                writer.write(refusal.line)
                if len(self.connections) <= 2 * limit:
                    await _linger(reader, writer)
            async with asyncio.timeout(self.policy.timeout):
                await writer.drain()
        except (OSError, asyncio.CancelledError):  # the client left or stalled, or the server is stopping
            writer.transport.abort()
        finally:
            self.connections.discard(task)
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader) -> bytes:
        try:
            async with asyncio.timeout(self.policy.timeout):
                request = await protocol.read_request(reader, self.policy.max_size)
        except TimeoutError:
            raise RefusalError("EX_TEMPFAIL", "timed out") from None
        if request.command in ("PING", "SKIP"):
            return protocol.PONG if request.command == "PING" else b""
        try:
            if request.command == "TELL":
                return await self._tell(request)
            if len(request.message) > _INLINE_BYTES:
                return await asyncio.to_thread(self._scan, request)
            return self._scan(request)
        except RefusalError:
            raise
        except Exception as error:
            self.log(f"error: {request.command} failed: {error}")
            code = "EX_IOERR" if isinstance(error, OSError | StreammlError) else "EX_SOFTWARE"
            raise RefusalError(code, "see the server's log") from None

    async def _tell(self, request: Request) -> bytes:
        if self.policy.read_only:
            raise RefusalError("EX_NOPERM", "this server is --read-only")
        if not request.is_local:
            return protocol.response()
        label = request.lesson()
        # Lessons wait while `train` runs. They must not take the connections that scans need.
        if 2 * self.n_telling >= self.policy.max_connections:
            raise RefusalError("EX_TEMPFAIL", "too many lessons are waiting")
        self.n_telling += 1
        try:
            is_news = await asyncio.get_running_loop().run_in_executor(
                self.teacher,
                lambda: self.store.tell(read_message(request.message), self._user(request), label),
            )
        finally:
            self.n_telling -= 1
        done = "DidRemove: local" if label is None else "DidSet: local"
        return protocol.response(done) if is_news else protocol.response()

    def _scan(self, request: Request) -> bytes:
        model, document, user = self.store.current(), read_message(request.message), self._user(request)
        verdict = model.judge(Mail([document], [user]))[0]
        body: bytes | None
        match request.command:
            case "CHECK":
                body = None
            case "SYMBOLS":
                body = verdict.symbols.encode()
            case "PROCESS":
                body = stamp(request.message, verdict)
            case "HEADERS":
                body = header_block(stamp(request.message, verdict))
            case "REPORT_IFSPAM" if not verdict.is_spam:
                body = b""
            case _:
                body = _report(verdict, model.explain_document(document, user))
        return protocol.scan_response(request, verdict, body)

    def _user(self, request: Request) -> str:
        return "" if self.policy.no_users else user_name(request.headers.get("user"))


async def _linger(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Closing with input unread would reset the connection, and the client might never see the refusal."""
    writer.write_eof()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while await reader.read(1 << 16):
                pass


def _report(verdict: Verdict, pieces: list[Piece]) -> bytes:
    """Mail servers copy this into a header, so the message's own words are reduced to printable ASCII."""
    reason = ", as it was taught" if verdict.taught else ""
    lines = [f"streamml verdict: {verdict.label}{reason} (probability {verdict.probability:.4f})"]
    lines.append(" global  personal  piece")
    lines += [
        f"{p.shared:+7.2f}  {p.personal:+8.2f}  {ascii(p.text)[1:-1]}" for p in pieces[:_REPORTED_PIECES]
    ]
    return "\n".join([*lines, ""]).encode()
