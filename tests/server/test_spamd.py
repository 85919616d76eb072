import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest

import streamml
from streamml.spam.store import Store
from tests.spam.messages import mail, trained

SPAM, HAM = mail(True, 900), mail(False, 901)
needs_spamc = pytest.mark.skipif(not shutil.which("spamc"), reason="spamc is not installed")


@contextlib.contextmanager
def serving(model, *flags):
    command = [sys.executable, "-m", "streamml", "spam", "serve", "--model", model, "--port", "0", *flags]
    root = Path(streamml.__file__).parents[1]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=root) as process:
        try:
            process.address = next(line for line in process.stderr if "listening on" in line).split()[-1]
            process.model = model
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tmp_path_factory.mktemp("spamd") / "m.sml"
    trained().save(model)
    with serving(model, "--max-size", "100000") as process:
        yield process


def connect(server):
    if server.address.startswith("/"):
        client = socket.socket(socket.AF_UNIX)
        client.connect(server.address)
        return client
    return socket.create_connection(server.address.split(":"), timeout=60)


def send(server, request):
    with connect(server) as client, client.makefile("rb") as answer:
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        return answer.read()


def ask(server, command, message, *headers, version="1.5"):
    lines = [f"{command} SPAMC/{version}", *headers, f"Content-length: {len(message)}", "", ""]
    return send(server, "\r\n".join(lines).encode() + message)


def spamc(server, message, *flags):
    host, port = server.address.split(":")
    command = ["spamc", "-F", "/dev/null", "-x", "-d", host, "-p", port, *flags]
    return subprocess.run(command, input=message, capture_output=True)


def test_it_listens_on_loopback(server):
    assert server.address.startswith("127.0.0.1:")
    assert send(server, b"PING SPAMC/1.5\r\n\r\n") == b"SPAMD/1.5 0 PONG\r\n"
    assert send(server, b"SKIP SPAMC/1.5\r\n\r\n") == b""


@needs_spamc
def test_the_real_client_scans(server):
    assert spamc(server, b"", "-K").returncode == 0
    assert [spamc(server, raw, "-c").returncode for raw in (HAM, SPAM)] == [0, 1]
    assert spamc(server, SPAM, "-c").stdout.endswith(b"/5.0\n")
    assert spamc(server, SPAM, "-y").stdout == b"STREAMML_SPAM"
    assert b"verdict: ham" in spamc(server, HAM, "-R").stdout
    assert b"verdict: spam" in spamc(server, SPAM, "-r").stdout
    assert b"verdict" not in spamc(server, HAM, "-r").stdout
    for raw in (SPAM, SPAM.replace(b"\n", b"\r\n"), SPAM + b"more\n" * 9000):
        processed = spamc(server, raw).stdout
        assert processed.startswith(b"X-Spam-Flag: YES")
        assert processed.endswith(raw)
        assert spamc(server, raw, "--headers").stdout == processed


@needs_spamc
def test_the_real_client_teaches_one_user(server):
    raw = mail(True, 902)
    assert b"successfully" in spamc(server, raw, "-u", "ann", "-L", "ham").stdout
    assert b"already" in spamc(server, raw, "-u", "ann", "-L", "ham").stdout
    assert [spamc(server, raw, "-c", "-u", user).returncode for user in ("ann", "bob")] == [0, 1]
    assert b"successfully" in spamc(server, raw, "-u", "ann", "-L", "forget").stdout
    assert spamc(server, raw, "-c", "-u", "ann").returncode == 1


def test_a_report_has_the_form_that_exim_reads(server):
    head, _, report = ask(server, "REPORT", SPAM + "\x1b é".encode(), version="1.2").partition(b"\r\n\r\n")
    status, spam = head.split(b"\r\n")
    assert (status, spam[:13], spam[-6:]) == (b"SPAMD/1.1 0 EX_OK", b"Spam: True ; ", b" / 5.0")
    assert report.decode("ascii").replace("\n", "").isprintable()


def test_a_message_may_be_compressed_or_have_no_length(server):
    expected = ask(server, "PROCESS", SPAM)
    assert ask(server, "PROCESS", zlib.compress(SPAM), "Compress: zlib") == expected
    assert send(server, b"PROCESS SPAMC/1.0\r\n\r\n" + SPAM) == expected


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: 9\r\n\r\nshort", 76),
        (b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 100, 76),
        (b"CHECK SPAMC/1.5\r\nA: " + b"b" * 20_000, 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: 100001\r\n\r\n" + b"x" * 100_001, 65),
        (b"CHECK SPAMC/1.0\r\n\r\n" + b"x" * 100_001, 65),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(b"x" * 200_000), 65),
        (b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\nnot zlib", 65),
        (b"TELL SPAMC/1.5\r\nSet: local\r\n\r\nx", 64),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_one_line(server, sent, code):
    answer = send(server, sent)
    assert answer.startswith(b"SPAMD/1.1 %d " % code)
    assert answer.count(b"\n") == 1
    assert b"Spam: False" in ask(server, "CHECK", HAM)


def test_it_sees_what_another_process_teaches(server):
    raw = mail(True, 903)
    with Store(server.model).training() as model:
        model.learn_one({"message": raw, "user": "cat"}, "ham")
    assert ask(server, "SYMBOLS", raw, "User: cat").endswith(b"STREAMML_HAM,STREAMML_TAUGHT")


def test_acknowledged_lessons_survive_a_kill(tmp_path):
    with serving(tmp_path / "m.sml", "--bits", "14") as server:
        assert b"Spam: False ; 0.0 / 5.0" in ask(server, "CHECK", SPAM)
        for n in range(50):
            kind = f"Message-class: {'spam' if n % 2 else 'ham'}"
            assert b"DidSet: local" in ask(server, "TELL", mail(n % 2 == 1, n), kind, "Set: local, remote")
        answer = ask(server, "REPORT", SPAM)
    with serving(tmp_path / "m.sml") as server:
        assert ask(server, "REPORT", SPAM) == answer
        assert b"Spam: True" in answer
        server.terminate()
        assert server.wait() == 0
    assert streamml.load(tmp_path / "m.sml").describe()["spam_learned"] == 25


def test_limits_on_a_unix_socket(tmp_path):
    flags = ["--bits", "12", "--read-only", "--max-connections", "2", "--timeout", "1.5"]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(tmp_path / "m", "--socket", f"{folder}/s", *flags) as server,
    ):
        assert Path(server.address).stat().st_mode & 0o007 == 0
        with connect(server) as idle, connect(server), connect(server) as extra:
            assert b"too many connections" in extra.recv(99)
            assert b"timed out" in idle.recv(99)
        answers = (ask(server, "TELL", SPAM, "Message-class: spam", "Set: local") for _ in range(100))
        assert b" 77 " in next(answer for answer in answers if b"too many" not in answer)
