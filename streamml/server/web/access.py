"""Who may talk to the server: the holder of the token, or else programs on this machine, but no web page."""

import base64
import binascii
import functools
import hmac
import ipaddress
import re
from collections.abc import Mapping

from streamml.core.errors import require
from streamml.server.web.refusal import Refusal

SHORTEST_TOKEN = 16
_HOST = re.compile(rb"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    """Names are never looked up: what they stand for can change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    """The rules for a server that listens on `host`."""

    def __init__(self, host: str, token: str | None) -> None:
        require(
            token is not None or is_loopback(host),
            f"--host {host} can be reached from other machines, so it needs a token; "
            "set STREAMML_TOKEN or give --token-file",
        )
        require(
            token is None or re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token),
            f"the token must be {SHORTEST_TOKEN} or more ASCII characters, without spaces; "
            "`openssl rand -hex 16` makes one",
        )
        self._token = None if token is None else token.encode()

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        if self._token is None:
            # A page whose own name was rebound to this address still sends that name.
            if not _names_loopback(headers.get(b"host", b"")):
                raise Refusal(403, "without a token, the Host must be localhost or a loopback address")
            if (b"origin" in headers or b"sec-fetch-site" in headers) and _from_other_page(method, headers):
                raise Refusal(403, "other web pages may not call this server")
        elif path != "/health" and not hmac.compare_digest(_offered(method, headers), self._token):
            scheme = b'Basic realm="streamml"' if method != "POST" and path in ("/", "/docs") else b"Bearer"
            raise Refusal(401, "send the header Authorization: Bearer TOKEN", (b"www-authenticate", scheme))


@functools.lru_cache(64)
def _names_loopback(host: bytes) -> bool:
    parts = _HOST.fullmatch(host)
    return parts is not None and is_loopback((parts[1] or parts[2]).decode())


def _from_other_page(method: str, headers: Mapping[bytes, bytes]) -> bool:
    """Following a link to the report is not a call."""
    own = b"http://" + headers[b"host"]
    link = method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
    foreign = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    return headers.get(b"origin", own) != own or (foreign and not link)


def _offered(method: str, headers: Mapping[bytes, bytes]) -> bytes:
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return secret.strip()
    # A browser repeats a password by itself, for any page that asks, so a password only reads.
    if scheme.lower() != b"basic" or method == "POST":
        return b""
    try:
        return base64.b64decode(secret).partition(b":")[2]
    except binascii.Error:
        return b""
