from streamml import Features, optim
from streamml.linear_model import (
    LinearRegression,
    LinearSVM,
    LogisticRegression,
    Perceptron,
    SoftmaxRegression,
)
from tests.contract.case import Case, text_rows

SMALL = Features(bits=14)
CROWDED = Features(bits=4, cross=[("site", "app"), ("price", "app")], task="site")  # features share slots

CASES = [
    Case("LogisticRegression", lambda: LogisticRegression(features=SMALL)),
    Case(
        "LogisticRegression-crowded",
        lambda: LogisticRegression(l2=1e-3, features=CROWDED, class_weight={True: 3}),
        river_checks=False,
    ),
    Case(
        "LogisticRegression-text",
        lambda: LogisticRegression(optim.AdaGrad(), l1=1e-4, features=Features(bits=14, text="text")),
        rows=text_rows,
        bad_values=(("price", float("-inf")),),
    ),
    Case("LinearSVM", lambda: LinearSVM(features=SMALL)),
    Case("Perceptron", lambda: Perceptron(average=True, features=SMALL)),
    Case("SoftmaxRegression", lambda: SoftmaxRegression(features=SMALL)),
    Case("LinearRegression", lambda: LinearRegression(features=SMALL)),
]
