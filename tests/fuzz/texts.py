"""Targets: what `--model` takes, job files, and requests to spamd."""

import asyncio
import contextlib
import inspect
import re
import tempfile
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

import streamml
from streamml.engine import catalog
from streamml.engine.job import Job
from streamml.server import spamd, spamd_protocol
from streamml.spam.store import Store
from tests.formats.runs import events, message
from tests.fuzz.trees import changed_bytes

_NUMBERS = ["0", "1", "2", "-1", "0.5", "-0.0", "1e-320", "1e308", "nan", "inf", "-inf", "9" * 18, "9" * 5000]
_WORDS = ["", "true", "false", "none", "x", "log", "huber", "balanced", "sqrt", "=", ":", "\0", "٣", "\udc80"]
_NESTED = ["lr", "schedule", "bits", "scale", "hashed", "power", "rho", "alpha", "beta", "eps", "epsilon"]


def spec_target(name):
    def prepare(_folder):
        classes = [catalog._find(path) for path in catalog.MODELS[name].values()]
        keys = sorted({key for cls in classes for key in inspect.signature(cls).parameters})
        table = pa.Table.from_pylist(events(300)).drop_columns("at")
        is_reco = classes[0].__module__.startswith("streamml.reco")
        roles = {"user": "site", "item": "id"} if is_reco else {"id": "id", "bits": 8}

        def trial(rng):
            spec = name
            if rng:
                chosen = rng.choices(keys * 4 + _NESTED, k=rng.choice([1, 1, 2]))
                pairs = [f"{key}={rng.choice(_NUMBERS * 2 + _WORDS)}" for key in chosen]
                spec += rng.choice([":"] * 20 + ["::", ":,", "=", " : "]) + ",".join(pairs)
            return spec, lambda: streamml.replay(table, spec, label="y", **roles).to_dict()

        return trial

    return prepare


_JOB = {"source": '"log.csv"', "label": '"y"', "id": '"id"', "time": '"at"', "bits": "8"}
_MODES = [{}, {"delay": '"30s"'}, {"labels": '"log.csv"', "wait": '"1m"'}, {"checkpoint": '"state"'}]
# No value is an address or an absolute path, and no job starts workers: a trial stays in its folder.
_UNSAID = ("scheduler", "workers", "follow")
_TOML = [*_NUMBERS, "true", "false", "[]", "[[]]", "[1, 2]", "{}", "{a = 1}", '{a = "logistic"}', "07:32:00"]
_TOML += ["1979-05-27", '["y", "y"]', '[["site", "price"]]', "[" * 900 + "]" * 900, f'"{"9" * 5000}"']
_TOML += [f'"{text}"' for text in ("", " ", "x", "y", "id", "at", "site", "price", "site:price", ",", "5%")]
_TOML += [f'"{text}"' for text in ("log.csv", "out.csv", "1h", "٣", "²", "%", "rot13", "utf-16", "a\\u0000")]
_TOML += [f'"{text}"' for text in ("x" * 300, "[", "*", "a/b", "regression", "negative", "parquet", "%Q")]


def job_target(folder):
    keys = [name.strip("_") for name in Job.__dataclass_fields__ if name not in _UNSAID]

    def trial(rng):
        place = Path(tempfile.mkdtemp(dir=folder))
        pyarrow.csv.write_csv(pa.Table.from_pylist(events(40)), place / "log.csv")
        changes = (
            {key: rng.choice(_TOML) for key in rng.choices(keys, k=rng.choice([1, 1, 2]))} if rng else {}
        )
        mode = rng.choice(_MODES) if rng else {}
        text = "".join(f"{key} = {value}\n" for key, value in (_JOB | mode | changes).items())
        (place / "job.toml").write_text(text)

        def attempt():
            # The command line shows the system's refusal of a path as one line too.
            with contextlib.chdir(place), contextlib.suppress(OSError):
                streamml.replay("job.toml").to_dict()

        return f"{list(mode)} {changes}", attempt

    return trial


_MIME = (
    b"From: =?utf-8?b?w6k=?= <a@example.org>\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n"
    b"Content-Type: text/html; charset=latin-1\r\nContent-Transfer-Encoding: base64\r\n\r\nPGI+aGk8L2I+\r\n"
    b"--b\r\nContent-Type: message/rfc822\r\nContent-Disposition: inline; filename*=\"utf-8''%ff\"\r\n\r\n"
    b"Subject: x\r\n\r\nbody\r\n--b--\r\n"
)
_HEADERS = {
    "User": ["u", "", "../u", "\0", "é" * 3000],
    "Message-class": ["spam", "ham", "SPAM", "", "both"],
    "Set": ["local", "local", "remote", "local, remote", ""],
    "Remove": ["local", "", "", "", "", "remote"],
}
_ANSWER = re.compile(rb"SPAMD/1\.[15] (0 EX_OK|0 PONG|6[45] EX_\w+ .*|76 EX_PROTOCOL .*)\r\n")


def spamd_target(folder):
    """The server's own handler, fed from memory. A fault inside would be answered with another code."""
    store, log = Store(folder / "spam.sml", bits=10), []

    async def answer(request):
        server = spamd._Server(store, spamd.Policy(max_size=1 << 16), log.append)
        reader = asyncio.StreamReader(limit=spamd_protocol.MAX_LINE)
        reader.feed_data(request)
        reader.feed_eof()
        try:
            return await server._answer(reader)
        except spamd_protocol.RefusalError as refusal:
            assert _ANSWER.fullmatch(refusal.line), log[-1:]
            raise streamml.InputError(str(refusal)) from None
        finally:
            server.teacher.shutdown()

    def attempt(*requests):
        for request in requests:
            reply = asyncio.run(answer(request))
            head, _, body = reply.partition(b"\r\n\r\n")
            assert _ANSWER.match(reply) or request.startswith(b"SKIP"), reply[:80]
            length = re.search(rb"Content-length: (\d+)", head)
            assert not length or int(length[1]) == len(body), head

    def trial(rng):
        if not rng:
            firsts = b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: spam", b"REPORT SPAMC/1.5"
            return "", lambda: attempt(*(first + b"\r\n\r\n" + _MIME for first in firsts))
        request = _request(rng)
        return repr(request), lambda: attempt(request)

    return trial


def _request(rng):
    body = rng.choice([message(rng.randrange(9)), _MIME, _MIME, b"", b"\n" * 999, b"x" * 70_000])
    for _ in range(rng.randrange(4)):
        body = changed_bytes(body, rng)
    headers = [(name, rng.choice(values)) for name, values in _HEADERS.items() if rng.random() < 0.8]
    if rng.random() < 0.25:
        body = zlib.compress(body)
        body = changed_bytes(body, rng) if rng.random() < 0.3 else body
        headers.append(("Compress", rng.choice(["zlib", "zlib", "ZLIB", "gzip"])))
    if rng.random() < 0.8:
        headers.append(("Content-length", len(body) if rng.random() < 0.8 else rng.choice(_NUMBERS)))
    command = rng.choice([*spamd_protocol.SCANS, "TELL", "TELL", "TELL", "PING", "SKIP"])
    lines = [f"{command} SPAMC/{rng.choice(['1.5', '1.5', '1.2', '1.0', '999.999'])}"]
    lines += [f"{name}: {value}" for name, value in headers * rng.choice([1] * 20 + [30])]
    head = rng.choice(["\r\n", "\n"]).join([*lines, "", ""]).encode()
    return (changed_bytes(head, rng) if rng.random() < 0.3 else head) + body
