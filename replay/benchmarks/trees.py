"""Retrained trees beside the libraries' own predictors and River's online trees.

python -m replay.benchmarks.trees [predict] [replay] [memory] [--arf-flights ROWS]
"""

import argparse
import logging
import time

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet as pq
from river import forest, tree
from sklearn.ensemble import RandomForestClassifier

import streamml
from replay.benchmarks.harness import DATA, SCRATCH, STREAMML, best_seconds, run_process, show, show_ratio
from streamml import snapshot

TABLES = DATA / "tables"
PEER_FLOOR = 1e-3  # River's trees often answer 0 or 1, which would make their log loss infinite


def synthetic(n_rows, n_columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0] * X[:, 1]) + (X[:, 2] > 0) * X[:, 3] + random.normal(size=n_rows) / 2 > 0


def predict(_options):
    """The same trees on both sides, on one thread. The library gets a ready array; ours gets raw rows."""
    for n_columns in (8, 100):
        X, y = synthetic(4000, n_columns)
        new = synthetic(20_000, n_columns, seed=1)[0]
        rows, table = (
            [dict(enumerate(x)) for x in new[:500].tolist()],
            pa.table(list(new.T), list(map(str, range(n_columns)))),
        )
        estimators = {
            "forest": RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
            "boosting": lightgbm.LGBMClassifier(n_jobs=1, verbose=-1),
        }
        for name, estimator in estimators.items():
            ours = snapshot.Retrained(estimator, schedule=snapshot.Schedule(first=len(y), lag=0))
            ours.learn_many(X, y)
            compare(f"{name}, {n_columns} columns", ours, estimator.fit(X, y), rows, new, table)


def compare(job, ours, estimator, rows, X, table):
    if hasattr(estimator, "booster_"):  # its Booster spares the checks of the scikit-learn wrapper
        peer, theirs = "LightGBM Booster", lambda X: estimator.booster_.predict(X, num_threads=1)
    else:
        peer, theirs = "scikit-learn", estimator.predict_proba
    one = best_seconds(lambda: [ours.predict_proba_one(x) for x in rows], 5) / len(rows)
    their_one = best_seconds(lambda: [theirs(X[at : at + 1]) for at in range(50)], 5) / 50
    show_ratio(f"one row, {job}", one, peer, their_one, 5)
    if hasattr(estimator, "booster_"):
        wrapped = best_seconds(lambda: [estimator.predict_proba(X[at : at + 1]) for at in range(50)], 5) / 50
        show_ratio(f"one row, {job}", one, "LGBMClassifier", wrapped, 5)
    their_batch = best_seconds(lambda: theirs(X))
    for kind, frame in (("NumPy", X), ("Arrow", table), ("pandas", table.to_pandas())):
        seconds = best_seconds(lambda frame=frame: ours.predict_proba_many(frame))
        show_ratio(f"{len(X):,} rows, {kind}, {job}", seconds, peer, their_batch, 1)


def elec2():
    """The features, the events as (row, whether its label arrives), the labels, and what replay takes."""
    table = pyarrow.csv.read_csv(TABLES / "elec2.csv")
    events = [(row, arrives) for row in range(len(table)) for arrives in (False, True)]
    return (
        table.drop(["class"]),
        events,
        [y == 1 for y in table["class"].to_pylist()],
        (table, {"label": "class"}),
    )


def flights(n_rows=None):
    table, labels = (
        pq.read_table(TABLES / "flights-events.parquet")[:n_rows],
        pq.read_table(TABLES / "flights-labels.parquet"),
    )
    labels = labels.filter(pa.compute.is_in(labels["id"], table["id"]))
    owners = pa.compute.index_in(labels["id"], table["id"]).to_numpy()
    y = dict(zip(owners.tolist(), labels["late"].to_pylist(), strict=True))
    order = np.concatenate([labels["time"].to_numpy(), table["time"].to_numpy()]).argsort(kind="stable")
    rows = np.concatenate([owners, np.arange(len(table))])[order]
    events = list(zip(rows.tolist(), (order < len(owners)).tolist(), strict=True))
    settings = {"label": "late", "labels": labels, "id": "id", "time": "time", "wait": "48h"}
    return table.drop(["id", "time"]), events, [y.get(row) for row in range(len(table))], (table, settings)


def run_river(make, table, events, y):
    """Seconds and log loss. Making the dicts is not timed."""
    rows = table.to_pylist()
    model = make(
        nominal_attributes=[name for name, value in rows[0].items() if isinstance(value, str)] or None
    )
    chances, start = [], time.perf_counter()
    for row, arrives in events:
        if arrives:
            model.learn_one(rows[row], y[row])
        else:
            chances.append(model.predict_proba_one(rows[row]).get(bool(y[row]), 0.5))
    seconds, labelled = time.perf_counter() - start, [label is not None for label in y]
    return seconds, -np.log(np.clip(chances, PEER_FLOOR, 1 - PEER_FLOOR))[labelled].mean()


def run_ours(name, source, settings, repeats):
    results = []
    seconds = best_seconds(lambda: results.append(streamml.replay(source, name, **settings)), repeats)
    return seconds, results[-1].to_dict()["models"][0]["log_loss"]


def replay(options):
    """Whole replays in this process, with every fit. River's ARF is too slow for all the flights."""
    streams = [
        ("elec2", elec2(), True),
        (f"first {options.arf_flights:,} flights", flights(options.arf_flights), True),
        ("flights", flights(), False),
    ]
    for title, (table, events, y, source), with_arf in streams:
        runs = {
            name: run_ours(name, *source, 3 if with_arf else 1) for name in ("logistic", "boosting", "leaves")
        }
        if with_arf or options.all_hoeffding:
            runs["River Hoeffding tree"] = run_river(tree.HoeffdingTreeClassifier, table, events, y)
        if with_arf:
            runs["River ARF"] = run_river(
                lambda **given: forest.ARFClassifier(seed=0, **given), table, events, y
            )
            for name in ("boosting", "leaves"):
                show_ratio(f"replay {title}, {name}", runs[name][0], "River ARF", runs["River ARF"][0], 20)
        else:
            for name in ("boosting", "leaves"):
                show(
                    f"replay {title}, {name}", f"{len(table) / runs[name][0]:,.0f} rows a second", "", "", ""
                )
        own = runs.pop("leaves")[1]
        others = ", ".join(f"{name}: {loss:.4f}" for name, (_, loss) in runs.items())
        lowest = own < min(loss for name, (_, loss) in runs.items() if name != "boosting")
        show(
            f"log loss of leaves, {title}",
            f"{own:.4f}",
            others,
            "",
            "lowest" + ("" if lowest else ", missed"),
        )


def memory(_options):
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for n_rows in (200_000, 2_000_000):
        X, y = synthetic(n_rows, 8)
        path = SCRATCH / f"trees-{n_rows}.parquet"
        pq.write_table(pa.table([*X.T, y], [*"abcdefgh", "y"]), path, row_group_size=50_000)
        done = run_process([*STREAMML, "replay", path, "--label", "y", "--model", "leaves"])
        show(
            f"streamml replay, leaves, {n_rows:,} rows",
            f"{done.peak_megabytes:.0f} MB, {done.seconds:.1f} s",
            "",
            "",
            "flat",
        )
        path.unlink()


def main():
    parts = {part.__name__: part for part in (predict, replay, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=" ".join(parts))
    parser.add_argument("--arf-flights", type=int, default=5000, help="how many flights River's trees get")
    parser.add_argument(
        "--all-hoeffding", action="store_true", help="give the Hoeffding tree all flights too"
    )
    options = parser.parse_args()
    logging.disable()
    show("job", "streamml", "peer", "speed-up", "target")
    show(*["---"] * 5)
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
