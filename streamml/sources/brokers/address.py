"""A broker's URL, taken apart so that its secrets stay out of every message."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from streamml.core.errors import InputError, require

_URL = re.compile(r"(kafka|rediss?)://(?:([^/?]*)@)?([^/?@]+)/([^?@]+)(?:\?(.*))?", re.DOTALL)
_HOST = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?")
_SECRET = re.compile(r"pass|secret|pem|token|oauthbearer|jaas|key")
# A job file may come from anyone, and these make librdkafka load a library or run a command.
_RUNS_CODE = re.compile(r"plugin\.|ssl\.engine|ssl\.providers|sasl\.kerberos\.(?!service\.name)")
_OWN = {"start": ("earliest", "latest"), "aged_out": ("error", "skip")}


@dataclass(frozen=True)
class Address:
    """`str` of it is the URL without user, password and settings."""

    scheme: str
    hosts: str
    name: str  # of the topic or stream
    from_latest: bool
    skips_gaps: bool
    settings: dict[str, str] = field(repr=False)  # for the client library

    def __str__(self) -> str:
        return f"{self.scheme}://{self.hosts}/{self.name}"

    def explain(self, cause: object) -> str:
        """A client's error as one line, without any secret that it may quote."""
        text = str(cause)
        secrets = [value for key, value in self.settings.items() if value and _SECRET.search(key)]
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split()).rstrip(".")[:300]

    def error(self, cause: object, remedy: str = "check the address and its settings") -> InputError:
        return InputError(f"{self}: {self.explain(cause)}; {remedy}")


def parse_address(url: str) -> Address:
    """Settings come from the environment, as STREAMML_KAFKA_SASL_PASSWORD, and then from the URL."""
    match = _URL.fullmatch(url)
    if not match or not all(map(_HOST.fullmatch, match[3].split(","))):
        raise InputError(  # it is not shown, as any part of it may be a password
            "write a broker as kafka://HOST:PORT/TOPIC or redis://HOST:PORT/STREAM, "
            "with any / ? or @ in a password or name as %2F, %3F or %40"
        )
    scheme, login, hosts, name, query = match.groups("")
    kafka = scheme == "kafka"
    require(kafka or "," not in hosts, "a Redis address has one host")
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    given = {unquote(key): unquote(value) for key, _, value in pairs}  # a + in a password stays one
    for key, value in zip(("username", "password"), login.partition(":")[::2], strict=True):
        if value:
            given[f"sasl.{key}" if kafka else key] = unquote(value)
    for key in filter(_RUNS_CODE.match, given):
        raise InputError(f"{key!r:.60} can run code, so a URL may not set it; use a STREAMML_KAFKA_ variable")
    own = {key: given.pop(key, choices[0]) for key, choices in _OWN.items()}
    for key, choices in _OWN.items():
        require(own[key] in choices, f"{key}= in a broker's URL takes {' or '.join(choices)}")
    prefix = "STREAMML_KAFKA_" if kafka else "STREAMML_REDIS_"
    ambient = {
        key.removeprefix(prefix).lower().replace("_", "." if kafka else "_"): value
        for key, value in os.environ.items()
        if key.startswith(prefix)
    }
    return Address(
        scheme, hosts, unquote(name), own["start"] == "latest", own["aged_out"] == "skip", ambient | given
    )
