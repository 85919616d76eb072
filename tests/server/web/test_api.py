import math
import re

import numpy as np
import pyarrow as pa
import pytest
from openapi_spec_validator import validate
from sklearn.metrics import log_loss, roc_auc_score

from streamml import Features, linear_model
from streamml.core import model_file
from streamml.server.web import live_loop
from streamml.server.web.answers import to_stream
from streamml.server.web.bodies import ARROW, JSON
from tests.server.web.servers import BITS, bytes_after, clicks, labelled, serving, until


def logistic(**features):
    return linear_model.LogisticRegression(features=Features(bits=BITS, **features))


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as client:
        yield client


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("state")) as client:
        client.ok("/learn", labelled(clicks(50)))
        yield client


def test_objects_lists_and_arrow_learn_and_predict_as_the_model_does(server):
    rows, model = clicks(700), logistic()
    for row in labelled(rows[:10]):
        assert server.ok("/learn", row) == {"accepted": 1}
    server.ok("/learn", labelled(rows[10:13]))
    server.ok("/learn", labelled(rows[13:600]))
    server.ok("/learn", pa.RecordBatch.from_pylist(labelled(rows[600:650])))
    flat = pa.Table.from_pylist([{**x, "y": y} for x, y in rows[650:]])
    assert server.ok("/learn", pa.concat_tables([flat[:20], flat[20:]])) == {"accepted": 50}
    assert server.model_bytes() == bytes_after(model, rows)

    xs = [x for x, _ in clicks(20, seed=1)]
    expected = [
        {"prediction": model.predict_one(x), "probability": model.predict_proba_one(x)[True]} for x in xs
    ]
    assert server.ok("/predict", {"x": xs[0]}) == expected[0]
    assert server.ok("/predict", [{"x": x} for x in xs]) == expected
    assert server.ok("/predict", pa.Table.from_pylist(xs)).to_pylist() == expected
    assert server.post("/predict", pa.Table.from_pylist(xs), {"Accept": JSON}).json == expected
    assert server.model_bytes() == model_file.dumps(model)


def test_empty_requests_are_answered(trained):
    assert trained.ok("/predict", []) == []
    assert trained.ok("/learn", []) == {"accepted": 0}
    assert trained.ok("/predict", pa.table({"price": pa.array([], pa.float64())})).num_rows == 0


@pytest.mark.parametrize("seed", range(2))
def test_untidy_rows_give_the_same_bits_in_lists_of_any_length(server, seed):
    rng = np.random.default_rng(seed)
    values = {
        "code": ["a", "", 7, 7.0, True, 10**25, None],
        "price": [1, 2.5, "3.5", "NA", math.nan, 2**60, False, None],
        "count": [0, 1, 2.5, None],
        "tags": [["u", "v"], [], [1, "u"], None],
        "nested": [{"a": 1}, {"b": "z"}, None],
    }
    rows = [({"code": "a", "price": 1}, True)]
    for size in (1, 3, 40, 9, 2, 30):
        names = rng.choice(list(values), 2, replace=False).tolist()
        pick = lambda name: values[name][rng.integers(len(values[name]))]  # noqa: E731
        rows += [({name: pick(name) for name in names}, bool(rng.integers(2))) for _ in range(size)]
        server.ok("/learn", labelled(rows[-size - (size == 1) :]))
    assert server.model_bytes() == bytes_after(logistic(), rows)


def test_labels_are_learned_in_their_own_order_and_scored_on_the_earlier_prediction(server):
    rows, model = clicks(200), logistic()
    server.ok("/learn", labelled(rows[:100]))
    scores = []
    for x, y in rows[:100]:
        scores.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    answers = server.ok("/predict", [{"x": x, "id": at} for at, (x, _) in enumerate(rows[100:150], 100)])
    assert [answer["id"] for answer in answers] == list(range(100, 150))
    later = pa.Table.from_pylist([{"id": str(at), **rows[at][0]} for at in range(150, 200)])
    answers += server.ok("/predict", later).to_pylist()
    until(lambda: server.metric("pending_events") == 100)
    order = list(range(199, 99, -1))
    server.ok("/label", [{"id": at, "y": rows[at][1]} for at in order[:60]])
    server.ok("/label", pa.table({"id": order[60:], "y": [rows[at][1] for at in order[60:]]}))
    assert server.model_bytes() == bytes_after(model, [rows[at] for at in order])
    scores, truth = scores + [answer["probability"] for answer in answers], [y for _, y in rows]
    assert server.metric("window_log_loss", model="logistic") == pytest.approx(log_loss(truth, scores))
    assert server.metric("roc_auc", model="logistic") == pytest.approx(roc_auc_score(truth, scores), abs=2e-3)
    assert server.metric("pending_events") == 0
    assert server.metric("request_seconds_count", path="/label") == 2


def test_the_window_forgets_and_drift_is_counted(server):
    rows = clicks(live_loop.RECENT_ROWS)
    for flipped in (False, True):
        server.ok("/learn", pa.Table.from_pylist([{**x, "y": y != flipped} for x, y in rows]))
    assert server.metric("drifts_total", model="logistic") >= 1
    assert server.metric("window_log_loss", model="logistic") > server.metric("log_loss", model="logistic")


def test_a_retried_id_counts_once(server):
    rows = clicks(3)
    for _ in range(2):
        server.ok("/learn", [{"id": "a", "x": rows[0][0], "y": rows[0][1]}] * 2)
        server.ok("/predict", {"id": 12, "x": rows[1][0]})
        server.ok("/label", {"id": "12", "y": rows[1][1]})
        server.ok("/label", {"id": "early", "y": rows[2][1]})
        server.ok("/predict", {"id": "early", "x": rows[2][0]})
    assert server.model_bytes() == bytes_after(logistic(), rows)


def test_weights_count_and_zero_leaves_no_trace(server):
    rows = [(x, y, w) for (x, y), w in zip(clicks(4), (2.0, 0.5, 1.0, 3.0), strict=True)]
    unused = {"x": {"fresh": "word"}, "y": 1, "w": 0}
    server.ok("/learn", unused)
    server.ok("/learn", [unused, *({"x": x, "y": y, "w": w} for x, y, w in rows[:2])])
    server.ok(
        "/learn",
        pa.Table.from_pylist([{"x": x, "y": y, "w": w} for x, y, w in [*rows[2:], (*rows[0][:2], 0.0)]]),
    )
    assert server.model_bytes() == bytes_after(logistic(), rows)


def test_an_unlabelled_event_becomes_a_negative_when_its_wait_ends(tmp_path):
    with serving(tmp_path, {"bits": BITS, "wait": "200ms", "unlabelled": "negative"}) as server:
        server.ok("/predict", [{"x": {"a": 1}, "id": 1}, {"x": {"not kept": 1}}])
        until(lambda: server.metric("learned_rows_total") == 1)
        server.ok("/label", {"id": 1, "y": True})
        assert server.metric("join_total", outcome="labels_late") == 1
        assert server.model_bytes() == bytes_after(logistic(), [({"a": 1}, False)])


GOOD = {"x": {"price": 1.0, "fresh": "word"}, "y": "yes"}


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/learn", [GOOD, {"x": {"price": "cheap"}, "y": 1}], 422, "row 1: column 'price'"),
        ("/learn", [*[GOOD] * 20, {"x": {"price": math.inf}, "y": 1}], 422, "row 20: column 'price'"),
        ("/learn", [{"x": {"new": 1}, "y": 1}, {"x": {"new": "k"}, "y": 1}], 422, "row 1: column 'new'"),
        ("/learn", [GOOD, {"x": {}, "y": "maybe"}], 422, "row 1: .*maybe"),
        ("/learn", [GOOD, {"x": {}, "y": 10**30}], 422, "row 1"),
        ("/learn", [GOOD, {"x": {}, "y": ""}], 422, "row 1: the label is missing"),
        ("/learn", [GOOD, {"x": {}}], 422, "row 1: y is missing"),
        ("/learn", [GOOD, {**GOOD, "w": -1}], 422, "row 1: the weight"),
        ("/learn", [GOOD, 3], 422, "row 1: it must be an object"),
        ("/learn", {"x": {"a": 1, "A ": 2}, "y": 1}, 422, "two columns"),
        ("/learn", pa.table({"price": ["1", "cheap"], "y": [1, 0]}), 422, "row 1: column 'price'"),
        ("/learn", pa.table({"price": [1, 2], "y": ["1", "maybe"]}), 422, "row 1: .*maybe"),
        ("/learn", pa.table({"price": [1, 2], "y": [1, None]}), 422, "row 1: the label is missing"),
        ("/learn", pa.table({"price": [1], "clicked": [1]}), 422, "--label"),
        ("/learn", pa.table({"price": pa.nulls(2_000_000)}), 413, "smaller batches"),
        ("/label", pa.table({"id": ["a", None], "y": [1, 1]}), 422, "row 1: the id is missing"),
        ("/label", {"id": [1], "y": 1}, 422, "the id must be"),
        ("/label", {"id": 1, "y": {}}, 422, "single value"),
        ("/predict", {"price": 1}, 422, "features go inside x"),
        ("/predict", {"x": [1]}, 422, "x must be an object"),
        ("/predict", {"x": {"price": "cheap"}, "id": 1}, 422, "row 0: column 'price'"),
        ("/predict", pa.table({"price": [1, math.inf]}), 422, "row 1: column 'price'"),
        ("/predict", b'{"x": {', 400, "not valid JSON"),
        ("/predict", b"\xff\xfe", 400, "not valid JSON"),
        ("/predict", b"[" * 100_000, 400, "not valid JSON"),
        ("/nowhere", {}, 404, "/docs"),
        ("/health", {}, 405, "GET"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_named_and_changes_nothing(trained, path, body, status, words):
    before = trained.model_bytes(), trained.store.journal.last, trained.store.gate._twins[0].columns
    answer = trained.post(path, body)
    assert answer.status == status and re.search(words, answer.json["error"]), answer.content
    assert (trained.model_bytes(), trained.store.journal.last, trained.store.gate._twins[0].columns) == before


def test_damaged_arrow_is_refused(trained):
    content, rng = to_stream(pa.table({"site": ["a", "bb"], "price": [1.0, 2.0]})), np.random.default_rng(0)
    for at in rng.integers(len(content), size=60).tolist():
        damaged = content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]
        assert trained.post("/predict", damaged, {"Content-Type": ARROW}).status < 500
    assert trained.post("/predict", content[:-20], {"Content-Type": ARROW}).status == 400


def test_classes_and_numbers(tmp_path):
    rows = [(x, x["site"].upper()) for x, _ in clicks(60)]
    with serving(tmp_path / "classes", {"model": ("softmax",), "bits": BITS}) as server:
        nothing = {"prediction": None, "probability": None}
        assert server.ok("/predict", {"x": {}}) == {**nothing, "probabilities": {}}
        assert server.ok("/predict", pa.table({"n": [1]})).to_pylist() == [nothing]
        server.ok("/learn", labelled(rows))
        model = linear_model.SoftmaxRegression(features=Features(bits=BITS))
        assert server.model_bytes() == bytes_after(model, rows)
        x, best = rows[0]
        shares = model.predict_proba_one(x)
        expected = {"prediction": best, "probability": shares[best], "probabilities": shares}
        assert server.ok("/predict", {"x": x}) == expected
        assert server.ok("/predict", pa.Table.from_pylist([x])).to_pylist() == [expected]
    rows = [(x, 3.0 * x["n"]) for x, _ in rows]
    with serving(tmp_path / "numbers", {"model": ("linear",), "bits": BITS}) as server:
        server.ok("/learn", labelled(rows))
        model = linear_model.LinearRegression(features=Features(bits=BITS))
        assert server.model_bytes() == bytes_after(model, rows)
        assert server.ok("/predict", {"x": x}) == {"prediction": model.predict_one(x), "probability": None}
        assert server.metric("window_rmse", model="linear") > 0


def test_a_saved_model_goes_on_and_a_feature_called_y_stays_one(tmp_path):
    model = logistic()
    bytes_after(model, [({"y": at % 5}, at % 5 > 2) for at in range(50)])
    model.save(tmp_path / "m.sml")
    flags = {"from_": (str(tmp_path / "m.sml"),)}
    with serving(tmp_path / "state", flags, save=str(tmp_path / "last.sml")) as server:
        answer = server.ok("/predict", pa.table({"y": [4]}))
        assert answer["probability"][0].as_py() == model.predict_proba_one({"y": 4})[True]
        server.ok("/learn", {"x": {"y": 1}, "y": 0})
    assert (tmp_path / "last.sml").read_bytes() == bytes_after(model, [({"y": 1}, False)])


def test_the_pages_load_nothing_and_show_users_text_as_text(server):
    validate(server.get("/openapi.json").json)
    server.ok("/learn", labelled([({"<script>": "<img src=k>"}, True), ({"<script>": "b"}, False)] * 10))
    server.ok("/learn", pa.table({"site": ["a", "b"] * 10, "y": [1, 0] * 10}))
    report, docs = (server.get(path).content.decode() for path in ("/", "/docs"))
    assert "&lt;script&gt;=&lt;img src=k&gt;" in report and "site=a" in report and "40 scored" in report
    assert "POST /label" in docs
    for page in (report, docs):
        assert "<script" not in page and "<img" not in page and "default-src 'none'" in page
