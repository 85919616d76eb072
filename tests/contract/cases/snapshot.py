from streamml import Features, snapshot
from streamml.snapshot import Reservoir, Schedule, Stratified
from tests.contract.case import Case, numeric_rows, text_rows

# Fits begin after 70, 140 and 280 rows.
SMALL = {"snapshot": 120, "schedule": Schedule(first=70)}
CAREFUL = Schedule(every=100, first=40, lag=0.5, validate=True, on_drift="forget")


def saga():
    from sklearn.linear_model import LogisticRegression

    return snapshot.Retrained(LogisticRegression(solver="saga", tol=0.05), **SMALL)


CASES = [
    Case("DecisionTreeClassifier", lambda: snapshot.DecisionTreeClassifier(**SMALL)),
    Case(
        "DecisionTreeClassifier-many",
        lambda: snapshot.DecisionTreeClassifier(snapshot=Stratified(90), schedule=CAREFUL),
        labels="multiclass",
    ),
    Case(
        "DecisionTreeClassifier-text",
        lambda: snapshot.DecisionTreeClassifier(features=Features(text="text"), positive=True, **SMALL),
        rows=text_rows,
        n_rows=100,
        bad_values=(("price", float("inf")),),
    ),
    Case(
        "RandomForestRegressor",
        lambda: snapshot.RandomForestRegressor(2, snapshot=Reservoir(90), schedule=Schedule(first=140)),
    ),
    Case("GradientBoostingRegressor", lambda: snapshot.GradientBoostingRegressor(3, **SMALL)),
    Case(
        "LeafLogisticRegression", lambda: snapshot.LeafLogisticRegression(3, features=Features(12), **SMALL)
    ),
    Case("Retrained", saga),
    Case("KernelSVM", lambda: snapshot.KernelSVM(**SMALL), labels="multiclass"),
    Case("KNNClassifier", lambda: snapshot.KNNClassifier(**SMALL)),
    Case("DBSCAN", lambda: snapshot.DBSCAN(1.0, **SMALL), rows=numeric_rows),
]
