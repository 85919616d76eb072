from streamml import Features, stats
from streamml.feature_selection import SelectKBest, VarianceThreshold
from tests.contract.case import Case, numeric_rows, text_rows

CROWDED = Features(bits=4, categorical="tiny", cross=[("site", "app")])

CASES = [
    Case("VarianceThreshold", lambda: VarianceThreshold(0.1), rows=numeric_rows),
    Case("VarianceThreshold-sparse", lambda: VarianceThreshold(0.1, sparse=True)),
    Case("SelectKBest", lambda: SelectKBest(k=4, sparse=True), labels="multiclass"),
    Case(
        "SelectKBest-crowded",
        lambda: SelectKBest(stats.RegressionF(), sparse=True, features=CROWDED),
        labels="regression",
    ),
    Case(
        "SelectKBest-text",
        lambda: SelectKBest(stats.ChiSquared("counts"), features=Features(text="text")),
        rows=text_rows,
        labels="binary",
        bad_values=(("price", -1.0),),
    ),
]
