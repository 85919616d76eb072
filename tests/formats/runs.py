"""One small run of each kind that keeps state in a folder. `start` stops halfway, and `resume` goes on."""

import json
import warnings
from dataclasses import dataclass, field

import pyarrow as pa

import streamml
from streamml.cluster import MiniBatchKMeans
from streamml.spam.mail import read_message
from streamml.spam.store import Store as SpamStore

N_ROWS = 120


def events(n_rows):
    """Plain arithmetic, so that the rows are the same whatever NumPy's generators do."""
    return [
        {"id": f"e{n}", "at": 1_700_000_000 + 10 * n, "price": n * 37 % 101 / 4, "site": f"s{n * n % 7}"}
        | {"y": int(n * 37 % 101 + n * n % 7 * 9 > 66)}
        for n in range(n_rows)
    ]


def message(n):
    words = ("cheap pills offer", "meeting notes agenda")[n % 2]
    return f"From: a{n % 3}@example.org\r\nSubject: {words}\r\n\r\n{words} number {n}\r\n".encode()


@dataclass
class Replay:
    """The source is a table, since a checkpoint of files holds only for those very files."""

    model: object
    settings: dict = field(default_factory=dict)
    late: bool = False

    def start(self, folder):
        self._run(folder, N_ROWS // 2)

    def resume(self, folder):
        result = self._run(folder, N_ROWS)
        return {"rows": result.rows, "resumed_at": result.resumed_at, "scores": result.scores}

    def _run(self, folder, n_rows):
        table, settings = pa.Table.from_pylist(events(n_rows)), {"id": "id", "time": "at", **self.settings}
        if self.late:
            clicks = [{"id": e["id"], "at": e["at"] + 45, "y": 1} for e in events(N_ROWS) if e["y"]]
            table, settings["labels"] = table.drop_columns("y"), pa.Table.from_pylist(clicks)
        with warnings.catch_warnings(action="ignore"):
            model = self.model() if callable(self.model) else self.model
            return streamml.replay(table, model, label="y", checkpoint=folder, **settings)


class Serve:
    """The folder of `streamml serve` after a kill: a checkpoint, and later requests in the journal."""

    FLAGS = {"bits": 6, "wait": "100s"}

    def start(self, folder):
        with self._open(folder) as store:
            self._send(store, events(20))
            store.checkpoint()
            self._send(store, events(26)[20:])

    def resume(self, folder):
        with self._open(folder) as store:
            recovered = store.number
            self._send(store, events(40)[26:])
            store.checkpoint()
            answer = store.loop.served.predict_proba_one({"price": 20.0, "site": "s4"})
            return {"recovered": recovered, "scored": store.loop.scored, "answer": answer}

    def _open(self, folder):
        from streamml.server.web.store import Store

        return Store(folder, self.FLAGS)

    def _send(self, store, rows):
        from streamml.server.web.store import from_records, to_record

        for row in rows:
            x, n = {"price": row["price"], "site": row["site"]}, int(row["id"][1:])
            requests = {"predict": {"id": row["id"], "x": x}, "label": {"id": f"e{n - 2}", "y": row["y"]}}
            for offset, (action, body) in enumerate(requests.items()):
                record = to_record(action, False, (row["at"] + offset) * 10**6, json.dumps(body).encode())
                entries = list(from_records([record], store.gate))
                store.journal.commit(store.journal.append(record))
                store.learn(entries)


class Spamd:
    """A filter and the lessons in its journal."""

    def start(self, folder):
        store = SpamStore(folder / "spam.sml", bits=10)
        self._tell(store, range(8))
        store.checkpoint()
        self._tell(store, range(8, 12))

    def resume(self, folder):
        store = SpamStore(folder / "spam.sml")
        recovered = store.current().journaled
        self._tell(store, range(12, 14))
        store.checkpoint()
        answer = store.current().predict_proba_one({"text": "cheap offer", "user": "u0"})
        return {"recovered": recovered, "answer": answer}

    def _tell(self, store, numbers):
        for n in numbers:
            store.tell(read_message(message(n)), f"u{n % 3}", n % 2 == 0)


def _k_means():
    features = streamml.Features(bits=6, ignore=("id", "at", "y"))
    return MiniBatchKMeans(2, 16, sample_size=32, features=features)


RUNS = {
    "replay": Replay("logistic", {"bits": 6}),
    "delay": Replay(["logistic", "bayes"], {"bits": 6, "delay": 7}),
    "late-labels": Replay("logistic", {"bits": 6, "wait": "100s", "unlabelled": "negative"}, late=True),
    "cluster": Replay(_k_means),
    "serve": Serve(),
    "spamd": Spamd(),
}
