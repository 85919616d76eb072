"""Servers on 127.0.0.1 for the tests, a client for them, and seeded rows."""

import contextlib
import http.client
import json
import queue
import random
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from streamml.core import model_file
from streamml.engine.watching import Watcher
from streamml.server.web.answers import to_stream
from streamml.server.web.bodies import ARROW, JSON
from streamml.server.web.running import serve
from streamml.server.web.store import Store

ROOT = Path(__file__).parents[3]
BITS = 12


class Answer(NamedTuple):
    status: int
    headers: Any
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Client:
    def __init__(self, url):
        self.port = int(url.rpartition(":")[2])
        self.headers = {}

    def request(self, method, path, content=None, headers=None):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        ) as connection:
            connection.request(method, path, content, self.headers | (headers or {}))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def post(self, path, body, headers=None):
        if isinstance(body, pa.RecordBatch | pa.Table):
            return self.request("POST", path, to_stream(body), {"Content-Type": ARROW} | (headers or {}))
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", path, content, {"Content-Type": JSON} | (headers or {}))

    def ok(self, path, body):
        answer = self.post(path, body)
        assert answer.status == 200, answer.content
        is_arrow = answer.headers["content-type"] == ARROW
        return pa.ipc.open_stream(answer.content).read_all() if is_arrow else answer.json

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def model_bytes(self):
        return self.get("/model").content

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").content.decode())
        samples = (sample for family in families for sample in family.samples)
        return next(s.value for s in samples if s.name == f"streamml_{name}" and s.labels == labels)


class Quiet(Watcher):
    def warn(self, message):
        pass


@contextlib.contextmanager
def serving(folder, flags=None, every=None, **options):
    """A server on a thread of this process. The client has its `store`."""
    flags = {"bits": BITS} if flags is None else flags
    watcher, news, store = Quiet(), queue.Queue(), Store(folder, flags, every)

    def run():
        try:
            serve(store, watcher, news.put, port=0, **options)
        except Exception as error:
            news.put(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        if isinstance(url := news.get(), Exception):
            raise url
        client = Client(url)
        client.store = store
        yield client
    finally:
        watcher.stop()
        thread.join()
    if not news.empty():
        raise news.get()


@contextlib.contextmanager
def serving_process(folder, *flags):
    """A real `streamml serve`, which is killed at the end. The client has its `process`."""
    command = [sys.executable, "-m", "streamml", "serve", "--state", str(folder), "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            while not (line := process.stderr.readline()).startswith("serving on"):
                assert line.startswith("Compiling"), line
            client = Client(line)
            client.process = process
            yield client
        finally:
            process.kill()


def clicks(n_rows, seed=0):
    rng = random.Random(seed)
    rows = []
    for _ in range(n_rows):
        x = {"site": rng.choice("abcdef"), "price": round(rng.lognormvariate(0, 1), 2), "n": rng.randrange(9)}
        rows.append((x, rng.random() < (0.8 if x["site"] < "c" else 0.2)))
    return rows


def labelled(rows):
    return [{"x": x, "y": y} for x, y in rows]


def bytes_after(model, rows):
    """The reference: the model's own `learn_one`, a row at a time."""
    for row in rows:
        model.learn_one(*row)
    return model_file.dumps(model)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
