from streamml import Features
from streamml.cluster import ISODATA, GaussianMixture, MiniBatchKMeans
from tests.contract.case import Case, numeric_rows, text_rows

SMALL = {"batch_size": 16, "sample_size": 48, "features": Features(bits=8)}

CASES = [
    Case("MiniBatchKMeans", lambda: MiniBatchKMeans(3, **SMALL)),
    Case(
        "MiniBatchKMeans-numbers",
        lambda: MiniBatchKMeans(3, 25, forgetting=0.01, sample_size=40, features=Features(scale=False)),
        rows=numeric_rows,
    ),
    Case(
        "MiniBatchKMeans-text",
        lambda: MiniBatchKMeans(2, 16, sample_size=48, features=Features(bits=8, text="text")),
        rows=text_rows,
        bad_values=(("price", float("-inf")),),
    ),
    Case("ISODATA", lambda: ISODATA(3, **SMALL), n_rows=150),
    Case("GaussianMixture", lambda: GaussianMixture(2, **SMALL), n_rows=120),
    Case("GaussianMixture-diag", lambda: GaussianMixture(3, "diag", **SMALL), rows=numeric_rows, n_rows=120),
]
