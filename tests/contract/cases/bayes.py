from streamml import Features
from streamml.naive_bayes import BinaryMixedNB, GaussianNB, MixedNB, MultinomialNB
from tests.contract.case import Case, numeric_rows, text_rows

# With more codes than the table can hold, so that it forgets on the way.
CROWDED = Features(bits=4, categorical="tiny", cross=[("site", "app"), ("price", "app")], task="site")

CASES = [
    Case("GaussianNB", GaussianNB),
    Case("MultinomialNB", MultinomialNB, rows=numeric_rows, bad_values=(("price", -1.0), ("price", "cheap"))),
    Case(
        "MultinomialNB-text",
        lambda: MultinomialNB(features=Features(text="text")),
        rows=text_rows,
        bad_values=(),
    ),
    Case("MixedNB-crowded", lambda: MixedNB(features=CROWDED)),
    Case("BinaryMixedNB", BinaryMixedNB),
]
