import math
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import streamml
from streamml.report import render_report
from tests.engine.logs import clicks, replaced, same_models

MARKUP = '</table><script>document.title="ran"</script><img src=x>$\\frac{$'
ROLES = {"label": "clicked", "id": "id", "time": "time"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Page(HTMLParser):
    def __init__(self, document):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(document)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """With markup in a model's name, a value, a column's name, a warning and a bad row."""
    log, path = clicks(20_000), tmp_path_factory.mktemp("report") / "report.html"
    y = log["clicked"].to_numpy()
    y = np.where(np.arange(len(y)) < 12_000, y, 1 - y)
    log = replaced(log, "site", [MARKUP if site == "s0" else site for site in log["site"].to_pylist()])
    log = replaced(log, "clicked", y).rename_columns({"price": "<b>price"})
    log = replaced(log, "<b>price", [math.inf, *log["<b>price"].to_pylist()[1:]])
    models = {MARKUP: "logistic:optimizer=sgd,lr=0.002", "other": "logistic"}
    return streamml.replay(log, models, bits=10, report=path, **ROLES), path


def check(page, result):
    assert page.tags.count("svg") == 5 and not {"script", "img", "b"} & set(page.tags)
    ids = [value for name, value in page.attributes if name == "id"]
    links = {value for name, value in page.attributes if name.endswith(("href", "src"))} - {"data:,"}
    assert len(set(ids)) == len(ids) and links and links <= {f"#{value}" for value in ids}
    loss, drift = result.scores["other"]["log_loss"], result.drifts[MARKUP][0]
    for wanted in (f"{loss:.4f}", "(no skill)", f"near row {drift:,}", f"site={MARKUP}", "Rejected rows"):
        assert wanted in page.text


def test_the_page_is_whole_and_users_text_stays_text(report):
    result, path = report
    check(Page(path.read_text()), result)


def test_chromium_shows_the_same(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    result, path = report
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = [chromium, *flags, "--enable-logging=stderr", f"--user-data-dir={tmp_path}", path.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    check(Page(done.stdout), result)
    assert "<title>Replay: clicked</title>" in done.stdout and ":CONSOLE" not in done.stderr


def test_auc_over_time_is_scikit_learns_however_the_rows_come(tmp_path):
    from sklearn.metrics import roc_auc_score

    w = np.random.default_rng(1).random(9000)
    log, out = clicks(9000).append_column("w", pa.array(w)), tmp_path / "p.parquet"
    first, second = (
        streamml.replay(log, bits=8, weight="w", predictions=out, batch_size=size, **ROLES).loop.rankings
        for size in (333, 9000)
    )
    assert same_models(first, second)
    y, p = log["clicked"].to_numpy(), pyarrow.parquet.read_table(out)["logistic"].to_numpy()
    rows, recent, overall = first["logistic"].history()
    for start, end, within, so_far in zip([0, *rows], rows, recent, overall, strict=False):
        for found, part in ((within, slice(start, end)), (so_far, slice(end))):
            assert found == pytest.approx(roc_auc_score(y[part], p[part], sample_weight=w[part]), abs=2e-3)
    assert rows[-1] == 9000


def test_the_strongest_feature_is_the_one_that_matters():
    log = clicks(3000).append_column("noise", pa.array(np.random.default_rng(5).normal(size=3000)))
    text = Page(render_report(streamml.replay(log, bits=12, **ROLES))).text
    assert re.search(r"strength\n(.*)", text)[1] == "price"


@pytest.mark.parametrize(
    ("model", "labels", "n_charts"),
    [
        ("linear", [1.5, 2, 9], 1),
        ("softmax", list("abc"), 1),
        ("logistic", [1, 1, 1], 1),
        ("svm", [None] * 3, 0),
    ],
)
def test_other_targets_and_tiny_runs(model, labels, n_charts):
    result = streamml.replay(replaced(clicks(3), "clicked", labels), model, bits=8, **ROLES)
    assert Page(render_report(result)).tags.count("svg") == n_charts
