"""SpamAssassin's network protocol, version 1.5, as spamd/PROTOCOL in its source describes it."""

import asyncio
import re
import zlib
from typing import NamedTuple

from streamml.spam.verdicts import REQUIRED_POINTS, Verdict

MAX_LINE, MAX_HEADERS = 8192, 64
SCANS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS")
# From sysexits.h.
_CODES = {"EX_USAGE": 64, "EX_DATAERR": 65, "EX_SOFTWARE": 70, "EX_IOERR": 74, "EX_TEMPFAIL": 75}
_CODES |= {"EX_PROTOCOL": 76, "EX_NOPERM": 77}
_FIRST_LINE = re.compile(r"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})")
PONG = b"SPAMD/1.5 0 PONG\r\n"


class RefusalError(Exception):
    """A request that is answered with one line. The reason never quotes the client."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.line = f"SPAMD/1.1 {_CODES[code]} {code} {reason}\r\n".encode()


class Request(NamedTuple):
    command: str
    version: tuple[int, int]
    headers: dict[str, str]  # by lower-case name
    message: bytes

    def lesson(self) -> bool | None:
        """What a TELL that `is_local` teaches: spam (True), ham (False) or to forget (None)."""
        if self._names_local("remove"):
            if self._names_local("set"):
                raise RefusalError("EX_USAGE", "cannot both set and remove local")
            return None
        kind = self.headers.get("message-class", "").lower()
        if kind not in ("spam", "ham"):
            raise RefusalError("EX_USAGE", "Message-class must be spam or ham")
        return kind == "spam"

    @property
    def is_local(self) -> bool:
        """Whether a TELL concerns this filter, and not only remote databases, of which there are none."""
        return self._names_local("set") or self._names_local("remove")

    def _names_local(self, header: str) -> bool:
        return "local" in self.headers.get(header, "").lower().replace(",", " ").split()


async def read_request(reader: asyncio.StreamReader, max_size: int) -> Request:
    first = _FIRST_LINE.fullmatch(await _line(reader))
    if not first or first[1] not in (*SCANS, "TELL", "PING", "SKIP"):
        raise RefusalError("EX_PROTOCOL", "bad request line")
    command, version = first[1], (int(first[2]), int(first[3]))
    headers: dict[str, str] = {}
    if command == "SKIP" or (command == "PING" and version < (1, 5)):
        return Request(command, version, {}, b"")
    for _ in range(MAX_HEADERS):
        if not (line := await _line(reader)):
            message = b"" if command == "PING" else await _body(reader, headers, max_size)
            return Request(command, version, headers, message)
        name, colon, value = line.partition(":")
        if not colon:
            raise RefusalError("EX_PROTOCOL", "bad header line")
        headers[name.strip().lower()] = value.strip()
    raise RefusalError("EX_PROTOCOL", "too many headers")


def scan_response(request: Request, verdict: Verdict, body: bytes | None) -> bytes:
    """Exim speaks 1.2, and reads a REPORT only if the Spam header is alone."""
    lines = [f"Spam: {verdict.is_spam} ; {verdict.points:.1f} / {REQUIRED_POINTS}"]
    if body is not None and (request.version >= (1, 3) or request.command in ("PROCESS", "HEADERS")):
        lines.insert(0, f"Content-length: {len(body)}")
    return response(*lines) + (body or b"")


def response(*headers: str) -> bytes:
    return "\r\n".join(["SPAMD/1.1 0 EX_OK", *headers, "", ""]).encode()


async def _line(reader: asyncio.StreamReader) -> str:
    try:
        return (await reader.readline()).decode(errors="replace").rstrip("\r\n")
    except ValueError:
        raise RefusalError("EX_PROTOCOL", "a line is too long") from None


async def _body(reader: asyncio.StreamReader, headers: dict[str, str], max_size: int) -> bytes:
    too_large = RefusalError("EX_DATAERR", f"the message is over {max_size} bytes; raise --max-size")
    length = headers.get("content-length")
    if length is not None and not re.fullmatch("[0-9]{1,18}", length):
        raise RefusalError("EX_PROTOCOL", "bad Content-length")
    if length is not None and int(length) > max_size:
        raise too_large
    try:
        body = await reader.readexactly(max_size + 1 if length is None else int(length))
    except asyncio.IncompleteReadError as ended:
        if length is not None:
            raise RefusalError("EX_PROTOCOL", "the message is shorter than Content-length") from None
        body = ended.partial  # before version 1.2, the end of the stream is the end of the message
    if "compress" in headers and len(body) <= max_size:
        body = _inflate(body, headers["compress"], max_size)
    if len(body) > max_size:
        raise too_large
    return body


def _inflate(body: bytes, method: str, max_size: int) -> bytes:
    if method.lower() != "zlib":
        raise RefusalError("EX_PROTOCOL", "the only compression is zlib")
    stream = zlib.decompressobj()
    try:
        message = stream.decompress(body, max_size + 1)
        if stream.eof or len(message) > max_size:
            return message
    except zlib.error:
        pass
    raise RefusalError("EX_DATAERR", "the compressed message is damaged")
