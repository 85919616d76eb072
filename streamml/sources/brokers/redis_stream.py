"""Reads a Redis stream by entry id, without a consumer group."""

import time
from typing import Any
from urllib.parse import urlencode

from streamml.core.errors import import_extra
from streamml.core.wording import counted
from streamml.sources.brokers.address import Address
from streamml.sources.brokers.messages import (
    CONNECT_SECONDS,
    FETCH_BYTES,
    LOST_REMEDY,
    REPLY_MESSAGES,
    Messages,
    Payload,
)
from streamml.sources.protocol import Position

_WAIT_SECONDS = 0.1
_NO_STREAM = "there is no such stream"


class RedisConnection:
    """Sends commands and returns raw replies, which are much cheaper than the client's dicts."""

    def __init__(self, address: Address) -> None:
        self._redis, self._address = import_extra("redis", "redis"), address
        self.trouble: str | None = None
        try:
            self._client = self._redis.Redis.from_url(
                f"{address.scheme}://{address.hosts}?{urlencode(address.settings)}",
                protocol=2,
                socket_connect_timeout=CONNECT_SECONDS,
                socket_timeout=3 * CONNECT_SECONDS,
                retry=self._redis.retry.Retry(self._redis.backoff.NoBackoff(), 0),
            )
            self._client.response_callbacks.clear()
            self._client.ping()
        except (self._redis.RedisError, TypeError, ValueError, OSError) as error:
            raise address.error(error) from None

    def send(self, commands: list[tuple[Any, ...]], atomic: bool = False) -> list[Any] | None:
        """The replies, with None for a key that is missing; or, if the server is away, None after a pause."""
        errors, pipeline = self._redis.exceptions, self._client.pipeline(transaction=atomic)
        for command in commands:
            pipeline.execute_command(*command)
        try:
            replies = pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception) and "no such key" not in str(reply):
                    raise reply
        except errors.RedisError as error:
            away = isinstance(error, errors.ConnectionError | errors.TimeoutError)
            if not away or isinstance(error, errors.AuthenticationError):
                raise self._address.error(error) from None
            self.trouble = str(error)
            time.sleep(_WAIT_SECONDS)
            return None
        self.trouble = None
        return [None if isinstance(reply, Exception) else reply for reply in replies]

    def close(self) -> None:
        self._client.close()


class StreamReader:
    """The cursor holds the last id read, and how many entries had ever been added up to it.

    Ids have gaps by nature, so only that count can tell whether trimming took entries that were unread.
    """

    def __init__(self, address: Address, cursor: Position | None, follow: bool) -> None:
        self._address, self._connection = address, RedisConnection(address)
        self._count = 16  # entries to ask for; it grows as long as they are small
        self.notes: list[str] = []
        try:
            replies = self._connection.send([("XINFO", "STREAM", address.name)])
            if replies is None or not (replies[0] or follow or cursor):
                raise address.error(self.trouble or _NO_STREAM, "check the address, or wait with --follow")
            info = self._read_info(replies[0])
        except BaseException:
            self.close()
            raise
        if not (replies[0] or cursor):
            self.notes.append(f"{address}: {_NO_STREAM} yet; waiting for it")
        self._end: str | None = None if follow else info["last"]
        latest = {"id": info["last"], "count": info["added"]}
        self.cursor: Position = cursor or (latest if address.from_latest else _start_of(info))
        self.caught_up = False

    @property
    def trouble(self) -> str | None:
        return self._connection.trouble

    def fetch(self, limit: int) -> Messages | None:
        before, size = self.cursor["count"], 0
        ids: list[bytes] = []
        payloads: list[Payload] = []
        while size < FETCH_BYTES and len(ids) < limit:
            wanted = min(self._count, limit - len(ids))
            if not (entries := self._next_entries(wanted, may_skip=not ids)):
                break
            before = before if ids else self.cursor["count"]
            ids += [entry[0] for entry in entries]
            payloads += [fields[1] if len(fields) == 2 else fields for _, fields in entries]
            self.cursor = {"id": ids[-1].decode(), "count": before + len(ids)}
            sample = entries[:: len(entries) // 16 + 1]
            each = sum(len(cell) + 40 for _, fields in sample for cell in fields) // len(sample)
            size += each * len(entries)
            self._count = max(1, min(8 * self._count, FETCH_BYTES // 2 // each, REPLY_MESSAGES))
            if len(entries) < wanted:
                break
            del entries
        if not ids:
            if (
                self.caught_up and self._end is None and not self.trouble
            ):  # this only waits; the entry is read with the checks
                wait = ("BLOCK", int(1000 * _WAIT_SECONDS), "STREAMS", self._address.name, self.cursor["id"])
                self._connection.send([("XREAD", "COUNT", 1, *wait)])
            return None
        name = str(self._address)
        return Messages(
            payloads,
            lambda at: (name, before + at + 1),
            lambda at: {"id": ids[at].decode(), "count": before + at + 1},
        )

    def close(self) -> None:
        self._connection.close()

    def _next_entries(self, count: int, may_skip: bool) -> list[Any]:
        name, (last, passed) = self._address.name, (self.cursor["id"], self.cursor["count"])
        span = ("XRANGE", name, f"({last}", self._end or "+", "COUNT", count)
        replies = self._connection.send([("XINFO", "STREAM", name), span], atomic=True)
        self.caught_up = False
        if replies is None:
            return []
        info = self._read_info(replies[0])
        removed = info["added"] - info["length"]
        outrun = not info["first"] or _order(info["first"]) > _order(last)
        if _order(info["last"]) < _order(last) or (outrun and removed < passed and last != info["last"]):
            gap = "it has lost entries that were read from it, or is a new stream of the same name"
        elif outrun and removed > passed and last != info["last"]:
            gap = f"{counted(removed - passed, 'message')} aged out before being read"
        else:
            if last == info["last"]:  # entries that were deleted one by one have been passed too
                self.cursor = {"id": last, "count": info["added"]}
            self.caught_up = not replies[1]
            return replies[1]  # type: ignore[no-any-return]
        if may_skip:  # otherwise the entries before the gap go first
            if not self._address.skips_gaps:
                raise self._address.error(gap, LOST_REMEDY)
            self.notes.append(f"{self._address}: {gap}; going on from the oldest that is left")
            self.cursor = _start_of(info)
        return []

    def _read_info(self, reply: list[Any] | None) -> dict[str, Any]:
        if reply is None:
            return {"length": 0, "added": 0, "first": None, "last": "0-0"}
        facts = dict(zip(reply[::2], reply[1::2], strict=True))
        if b"entries-added" not in facts:
            raise self._address.error("this Redis does not count a stream's entries", "use Redis 7 or later")
        return {
            "length": facts[b"length"],
            "added": facts[b"entries-added"],
            "first": facts[b"first-entry"] and facts[b"first-entry"][0].decode(),
            "last": facts[b"last-generated-id"].decode(),
        }


def _start_of(info: dict[str, Any]) -> Position:
    return {"id": "0-0", "count": info["added"] - info["length"]}


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
