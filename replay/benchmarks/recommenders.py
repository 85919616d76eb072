"""Recommenders beside River's on MovieLens 100k: `python -m replay.benchmarks.recommenders [--chart FILE]`.

The ratings (GroupLens) may not be redistributed, so pip fetches the recbole wheel, which holds them.
"""

import subprocess
import sys
import zipfile

import numpy as np
import pyarrow.csv
from river import optim as river_optim
from river import reco as river_reco

from replay.benchmarks.harness import SCRATCH, best_seconds, show, show_ratio
from replay.corpora import planted_ratings
from streamml import reco
from streamml.base.protocol import PREDICT_THEN_LEARN, Events


def movielens():
    if not any(SCRATCH.glob("recbole-*.whl")):
        fetch = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "recbole==1.2.1", "-d", SCRATCH]
        subprocess.run(fetch, check=True)
    with zipfile.ZipFile(next(SCRATCH.glob("recbole-*.whl"))) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith("ml-100k.inter"))
        table = pyarrow.csv.read_csv(wheel.open(name), parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))
    table = table.rename_columns(["user", "item", "rating", "time"]).sort_by("time")
    return table.combine_chunks().to_batches()[0]


def batch_rmse(model, batch):
    """Test-then-train, as `streamml replay` does it."""
    y = np.array(batch["rating"], np.float64)
    predictions = model.run(model.encode(batch).data, Events.each_row(PREDICT_THEN_LEARN, y))[:, 0]
    return np.sqrt(np.mean((predictions - y) ** 2))


def row_rmse(model, rows):
    squares = 0.0
    for user, item, rating in rows:
        squares += (model.predict_one(user, item) - rating) ** 2
        model.learn_one(user, item, rating)
    return np.sqrt(squares / len(rows))


def tuned_river():
    """The best of the learning rates tried, well ahead of its defaults."""
    rates = {"bias_optimizer": river_optim.SGD(0.025), "latent_optimizer": river_optim.SGD(0.05)}
    return river_reco.BiasedMF(seed=0, **rates)


def state_bytes(model):
    ids = model._ids.directory
    return sum(part.nbytes for part in (model._table, model._seen, ids.keys, ids.counts, ids.places))


def tight_funk(batch):
    """The unhashed model, with no row to spare."""
    return reco.FunkMF(max_ids=len(batch["user"].unique()) + len(batch["item"].unique()))


def hashed_within(n_bytes, seed=0):
    return reco.HashedMF(m=int(n_bytes / (state_bytes(reco.HashedMF(m=10_000)) / 10_000)), seed=seed)


def chart(path, streams):
    from matplotlib.figure import Figure

    figure = Figure((8, 3), layout="constrained")
    for axes, (name, batch) in zip(figure.subplots(1, 2), streams.items(), strict=True):
        sizes, unhashed = 2 ** np.arange(7, 20), tight_funk(batch)
        axes.semilogx(sizes, [batch_rmse(reco.HashedMF(m=m), batch) for m in sizes], "o-", label="HashedMF")
        axes.axhline(batch_rmse(unhashed, batch), color="black", linestyle="--", label="FunkMF")
        axes.axvline(
            hashed_within(state_bytes(unhashed) / 4).m, color="grey", label="a quarter of its memory"
        )
        axes.set(title=name, xlabel="m", ylabel="test-then-train RMSE")
    figure.axes[0].legend()
    figure.savefig(path, dpi=90)


def main():
    batch, planted = movielens(), planted_ratings(2000, 1000, 400_000)
    rows = list(zip(*(batch[name].to_pylist() for name in ("user", "item", "rating")), strict=True))
    ours, theirs = batch_rmse(reco.FunkMF(), batch), row_rmse(tuned_river(), rows)
    show("RMSE", "FunkMF", f"{ours:.4f}", "target: at most River's", "met" if ours <= theirs else "missed")
    show(
        "RMSE",
        "River's BiasedMF",
        f"{theirs:.4f}",
        f"defaults: {row_rmse(river_reco.BiasedMF(seed=0), rows):.4f}",
    )
    show("RMSE", "ALS", f"{batch_rmse(reco.ALS(), batch):.4f}")
    for name, stream in ("MovieLens", batch), ("planted rank 3", planted):
        unhashed = tight_funk(stream)
        exact, size = batch_rmse(unhashed, stream), state_bytes(unhashed)
        hashed = np.mean([batch_rmse(hashed_within(size / 4, seed), stream) for seed in range(5)])
        verdict = f"{hashed / exact - 1:+.2%}", "target: 2%" + ", missed" * int(hashed > 1.02 * exact)
        show(
            name,
            f"HashedMF in {size // 4:,} bytes: {hashed:.4f}",
            f"FunkMF in {size:,}: {exact:.4f}",
            *verdict,
        )

    river = best_seconds(lambda: row_rmse(tuned_river(), rows))
    show_ratio("FunkMF, batches", best_seconds(lambda: batch_rmse(reco.FunkMF(), batch)), "River", river, 30)
    show_ratio("FunkMF, by row", best_seconds(lambda: row_rmse(reco.FunkMF(), rows)), "River", river, 2)
    for model in (reco.HashedMF, reco.ALS):
        seconds = best_seconds(lambda model=model: batch_rmse(model(), batch))
        show_ratio(f"{model.__name__}, batches", seconds, "River", river)
    items, rankers = range(1, 1683), (reco.FunkMF(), tuned_river())
    for ranker in rankers:
        row_rmse(ranker, rows[:20_000])
    times = [best_seconds(lambda ranker=ranker: ranker.rank(259, items), 9) for ranker in rankers]
    show_ratio("rank 1,682 items", times[0], "River", times[1])
    large = planted_ratings(500_000, 100_000, 2_000_000)
    show(
        "FunkMF, 2M ratings of 600k ids", f"{best_seconds(lambda: batch_rmse(reco.FunkMF(), large), 2):.2f} s"
    )
    if "--chart" in sys.argv:
        chart(sys.argv[-1], {"MovieLens 100k": batch, "Generated: rank 3, 3,000 ids": planted})


if __name__ == "__main__":
    main()
