import base64
import errno
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamml import InputError
from streamml.cli.app import run
from streamml.server.web.access import Access, is_loopback
from streamml.server.web.live_loop import LiveLoop
from tests.server.web.servers import serving, until

ROW = {"x": {"a": 1}, "y": 1}
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("state"), max_body=2000) as client:
        yield client
        assert client.store.journal.last == 0


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Host": "pages.example", "Origin": "http://pages.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Host": "pages.example:8000"}, 403),
        ({"Host": "127.0.0.1.pages.example"}, 403),
        ({"Host": "localhost@pages.example"}, 403),
        ({"Host": ""}, 403),
        # What a form or a fetch may send without asking first, from a browser that sends no Origin.
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": ""}, 415),
    ],
)
def test_a_web_page_cannot_train_the_server(server, headers, status):
    assert server.post("/learn", ROW, headers).status == status


def test_a_web_page_is_given_no_permission_and_reads_nothing(server):
    asking = {"Origin": "https://pages.example", "Access-Control-Request-Method": "POST"}
    answer = server.request("OPTIONS", "/learn", None, asking)
    assert answer.status == 403 and "access-control-allow-origin" not in answer.headers
    assert server.get("/model", {"Host": "pages.example"}).status == 403
    assert server.get("/model", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}).status == 403
    assert server.get("/docs", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1", "[::1]:8000"])
def test_programs_on_this_machine_are_served(server, host):
    # Node's fetch sends a Sec-Fetch-Mode of its own.
    headers = {"Host": host, "Content-Type": "Application/JSON; charset=utf-8", "Sec-Fetch-Mode": "cors"}
    assert server.post("/predict", {"x": {}}, headers).status == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(host):
    assert not is_loopback(host)
    with pytest.raises(InputError, match="needs a token"):
        Access(host, None)
    with pytest.raises(InputError, match="16 or more"):
        Access(host, "")
    Access(host, TOKEN)


def test_the_command_refuses_before_it_opens_a_socket(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("STREAMML_TOKEN", raising=False)
    monkeypatch.setattr("streamml.server.web.running._bound", lambda *_: pytest.fail("it went on"))
    assert run(["serve", "--state", str(tmp_path / "state"), "--host", "0.0.0.0"]) == 1
    assert "STREAMML_TOKEN" in capsys.readouterr().err and not (tmp_path / "state").exists()


def test_a_taken_port_and_a_missing_extra_are_explained(server, tmp_path, monkeypatch, capsys):
    assert run(["serve", "--state", str(tmp_path), "--port", str(server.port)]) == 1
    assert "change --host or --port" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert run(["serve", "--state", str(tmp_path)]) == 1
    assert "[serve]" in capsys.readouterr().err


def test_a_token_guards_all_but_health_and_is_never_saved(tmp_path):
    password = {"Authorization": f"Basic {base64.b64encode(f'anyone:{TOKEN}'.encode()).decode()}"}
    with serving(tmp_path, token=TOKEN) as server:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}0", f"Bearer {TOKEN[:-1]}", TOKEN, "Basic a", "Bearer é"):
            assert server.post("/learn", ROW, {"Authorization": wrong}).status == 401
            assert server.get("/metrics", {"Authorization": wrong}).status == 401
        assert [server.get(path).status for path in ("/", "/model", "/docs", "/health")] == [
            401,
            401,
            401,
            200,
        ]
        assert server.get("/docs", password).status == 200
        assert server.post("/learn", ROW, password).status == 401
        assert server.store.journal.last == 0
        assert (
            server.post("/learn", ROW, {"Authorization": f"Bearer {TOKEN}", "Host": "ml.example"}).status
            == 200
        )
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_a_large_body_gets_413_however_it_is_sent(server):
    assert server.post("/learn", [ROW] * 20_000).status == 413
    chunks = iter([b" " * 1500, b" " * 1500, b"[]"])
    assert server.request("POST", "/learn", chunks, {"Content-Type": "application/json"}).status == 413
    head = "POST /learn HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}999999999999\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_that_stalls_gets_408(server, monkeypatch):
    monkeypatch.setattr("streamml.server.web.app.BODY_SECONDS", 0.05)
    head = "POST /learn HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9"
    for sent in ("", "["):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            connection.sendall(f"{head}\r\n\r\n{sent}".encode())
            assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_full_queue_gets_429_and_predictions_go_on(tmp_path, monkeypatch):
    go, learn = threading.Event(), LiveLoop.learn
    with serving(tmp_path, max_queue=3) as server, ThreadPoolExecutor(3) as pool:
        monkeypatch.setattr(LiveLoop, "learn", lambda *arguments: go.wait(60) and learn(*arguments))
        waiting = [pool.submit(server.ok, "/learn", ROW) for _ in range(3)]
        until(lambda: server.metric("queued_requests") == 3)
        refused, predicted = server.post("/learn", ROW), server.post("/predict", {"x": {}})
        go.set()
        assert (refused.status, refused.headers["retry-after"], predicted.status) == (429, "1", 200)
        assert [answer.result() for answer in waiting] == [{"accepted": 1}] * 3
        server.ok("/learn", ROW)
        assert server.metric("learned_rows_total") == 4


def test_nothing_is_acknowledged_while_the_disk_is_full(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with serving(tmp_path) as server:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            assert [server.post("/learn", {**ROW, "id": at}).status for at in (1, 2)] == [503, 503]
            assert server.get("/health").status == 503
            server.ok("/predict", {"x": {}})
        until(lambda: server.get("/health").status == 200)  # a balancer sends nothing until then
        for at in (1, 2):
            server.ok("/learn", {**ROW, "id": at})
    with serving(tmp_path) as server:
        assert server.metric("learned_rows_total") == 2


def test_a_failed_learner_stops_the_server_and_a_restart_loses_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    with pytest.raises(MemoryError), serving(tmp_path) as server, monkeypatch.context() as patch:
        server.ok("/learn", ROW)
        patch.setattr(LiveLoop, "_learn_run", fail)
        assert server.post("/learn", ROW).status == 503
    with serving(tmp_path) as server:
        assert server.metric("learned_rows_total") == 2
