"""The spam filter's targets, beside bogofilter. `spam_users 400000` draws the full-size chart.

python -m replay.benchmarks.spam [accuracy|poisoning|bulk|latency|memory|chart]...
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import time

import numpy as np

from replay.benchmarks import spam_users
from replay.benchmarks.harness import DATA, SCRATCH, STREAMML, run_process, show, show_ratio
from streamml.spam import SpamFilter
from streamml.spam.evaluation import read_index

FOLDER = SCRATCH / "spam"
MODEL = FOLDER / "model.sml"
# (1-AUC)% of bogofilter 1.2.5 and of a prototype on byte 4-grams, each scoring and then learning in turn.
PEERS = {"spamassassin": (0.151, 0.100), "enron": (0.233, 0.109), "ccert": (2.94, 0.022)}
_USERS = """
import sys
from streamml.spam import SpamFilter
model, n_users = SpamFilter(), int(sys.argv[1])
for start in range(0, 400_000, 1000):
    numbers = range(start, start + 1000)
    rows = [{"text": f"{'win' if n % 3 else 'hi'} w{n % 97} n{n}", "user": n % n_users} for n in numbers]
    model.learn_many(rows, [n % 3 > 0 for n in numbers])
"""


def index_of(corpus):
    if not (FOLDER / corpus / "index").exists():
        with tarfile.open(DATA / "mail" / f"{corpus}.tar.xz") as archive:
            archive.extractall(FOLDER, filter="data")
    return FOLDER / corpus / "index"


def judged(met, target):
    return target if met else f"{target}, missed"


def accuracy():
    def evaluate(corpus, *flags):
        return json.loads(
            run_process([*STREAMML, "spam", "evaluate", index_of(corpus), "--json", *flags]).stdout
        )

    figures = {corpus: evaluate(corpus, "--no-users") for corpus in PEERS}
    for corpus, (bogofilter, prototype) in PEERS.items():
        ours, limit = figures[corpus]["one_minus_auc_percent"], min(bogofilter / 2, prototype)
        show(
            f"(1-AUC)%, {corpus}",
            f"{ours:.4f}",
            f"bogofilter: {bogofilter}",
            judged(ours < limit, f"< {limit}"),
        )
    alone, personal = (each["spam_missed_percent_at_1"] for each in (figures["enron"], evaluate("enron")))
    saved = 1 - personal / alone
    show(
        "% missed at 1%, enron",
        f"{personal:.2f}",
        f"no users: {alone:.2f}",
        f"{saved:.0%} less",
        judged(saved >= 0.4, "40%"),
    )


def poisoning():
    index = read_index(index_of("spamassassin"))
    rows = [{"message": stored.read(), "user": f"u{n % 50}"} for n, stored in enumerate(index.messages)]
    model, labels = SpamFilter(), np.array(index.labels)
    model.learn_many(rows[:3000], labels[:3000])
    before = model.classify_many(rows[4000:])
    model.learn_many([row | {"user": "liar"} for row in rows[3000:4000]], ~labels[3000:4000])
    pairs = list(zip(before, model.classify_many(rows[4000:]), strict=True))
    moved = np.mean([abs(old.probability - new.probability) for old, new in pairs])
    flipped = sum(old.is_spam != new.is_spam for old, new in pairs)
    show(
        "1,000 wrong labels from one user",
        f"others' probabilities move {moved:.4f}",
        f"{flipped} of {len(pairs):,} flags change",
    )


def mail_folders():
    """SpamAssassin's corpus as a folder of each class, and five times over as one folder of 30,230."""
    index = read_index(index_of("spamassassin"))
    if not (FOLDER / "bulk").exists():
        for number, (stored, is_spam) in enumerate(zip(index.messages, index.labels, strict=True)):
            for name in (
                f"{'spam' if is_spam else 'ham'}/{number}",
                *(f"bulk/{c}-{number}" for c in range(5)),
            ):
                (FOLDER / name).parent.mkdir(exist_ok=True)
                os.link(stored.source, FOLDER / name)
    return (FOLDER / name for name in ("spam", "ham", "bulk"))


def train():
    spam, ham, _ = mail_folders()
    for path in FOLDER.glob(f"{MODEL.name}*"):
        path.unlink()
    return run_process([*STREAMML, "spam", "train", "--model", MODEL, "--spam", spam, "--ham", ham])


def bulk():
    spam, ham, folder = mail_folders()
    learning = min(train(), train())
    scoring = run_process([*STREAMML, "spam", "classify", "--model", MODEL, folder], repeats=3)
    assert scoring.stdout.count("\n") == len(list(folder.iterdir()))
    if not shutil.which("bogofilter"):
        return show("bulk scoring", f"{scoring.seconds:.2f} s", "bogofilter is not installed")

    def bogofilter(source, flag):
        # It exits with the last message's verdict; 3 is an error.
        script = f'find "$1" -type f | bogofilter -C -d "$2" -b {flag}; [ $? -lt 3 ]'
        return run_process(["sh", "-c", script, "sh", source, FOLDER / "bogofilter"]).seconds

    shutil.rmtree(FOLDER / "bogofilter", ignore_errors=True)
    (FOLDER / "bogofilter").mkdir()
    show_ratio(
        "learn 6,046 messages",
        learning.seconds,
        "bogofilter -b",
        bogofilter(spam, "-s") + bogofilter(ham, "-n"),
    )
    show_ratio("score 30,230 messages", scoring.seconds, "bogofilter -b", bogofilter(folder, "-T"), 3)


def latency():
    train()
    command = [*STREAMML, "spam", "serve", "--model", MODEL, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(line for line in server.stderr if "listening" in line).rpartition(":")[2])
            messages = [stored.read() for stored in read_index(index_of("spamassassin")).messages[:2000]]
            times = [_check(port, raw) for raw in messages]
        finally:
            server.terminate()
    median, slow = 1e3 * np.quantile(times, [0.5, 0.99])
    show(
        "one CHECK", f"median {median:.2f} ms", f"99th percentile {slow:.2f} ms", judged(median < 2, "< 2 ms")
    )


def _check(port, raw):
    start = time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"CHECK SPAMC/1.5\r\nUser: a\r\nContent-length: %d\r\n\r\n%s" % (len(raw), raw))
        assert b"Spam: " in client.makefile("rb").read()
    return time.perf_counter() - start


def memory():
    few, many = (run_process([sys.executable, "-c", _USERS, n]).peak_megabytes for n in (10, 400_000))
    show(
        "peak memory, 400,000 lessons",
        f"400,000 users: {many:.0f} MB",
        f"10 users: {few:.0f} MB",
        judged(many < 1.03 * few, "the same"),
    )


PARTS = {part.__name__: part for part in (accuracy, poisoning, bulk, latency, memory)} | {
    "chart": spam_users.main
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
