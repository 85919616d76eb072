import math
import random
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import evaluate, metrics

import streamml
from streamml.base.protocol import PREDICT_THEN_LEARN, Events
from streamml.spam import SpamFilter
from streamml.spam.memory import Ledger
from tests.contract.case import state
from tests.spam.messages import COMMON_WORDS, HAM_WORDS, SPAM_WORDS, mail, text, trained


@pytest.fixture
def model():
    return trained()


def probability(model, x):
    return model.predict_proba_one(x)[True]


def test_nothing_is_flagged_until_both_classes_are_known():
    model, x = SpamFilter(14), {"message": mail(True, 0)}
    for n in range(100):
        model.learn_one({"message": mail(True, n)}, "spam")
    assert (model.classify_one(x).label, model.predict_one(x)) == ("unsure", False)
    assert model.classify_one(x).points < 5


def test_new_mail_gets_the_right_verdict_and_points(model):
    table = pa.table({"Message": [mail(n % 2 == 1, n) for n in range(1000, 1100)], "other": range(100)})
    verdicts = model.classify_many(table)
    assert [verdict.label for verdict in verdicts] == ["ham", "spam"] * 50
    assert [verdict.points >= 5 for verdict in verdicts] == model.predict_many(table).to_pylist()


@pytest.mark.parametrize("unfamiliar", ["", "совсем незнакомые слова"])
def test_text_without_evidence_is_unsure(model, unfamiliar):
    assert model.classify_one({"text": unfamiliar}).label == "unsure"


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_the_threshold_holds_flagged_ham_to_the_target(rate):
    rng, model = random.Random(1), SpamFilter(18, flagged_ham=rate)
    labels = [n % 2 == 1 for n in range(7000)]
    rows = [{"text": text(label != (rng.random() < 0.2), n, 8)} for n, label in enumerate(labels)]
    flagged = []
    for start in range(0, 7000, 100):
        flagged += model.predict_many(rows[start : start + 100 : 2])
        model.learn_many(rows[start : start + 100], labels[start : start + 100])
    assert rate / 3 < np.mean(flagged[500:]) < rate * 1.4


def test_a_repeated_lesson_counts_once_however_it_was_delivered(model):
    raw = mail(True, 5000)
    model.learn_one({"message": raw, "user": "Ann"}, "ham")
    once = state(model)
    copy = b"Received: by mx\nStatus: RO\nX-Spam-Flag: YES\n" + raw
    for again in (raw, copy, copy.replace(b"\n", b"\r\n")):
        model.learn_one({"message": again, "user": "ann"}, "ham")
    assert state(model) == once


@pytest.mark.parametrize("user", ["ann", None])
def test_relabelling_reverses_the_verdict_and_the_score(model, user):
    x = {"message": mail(True, 5000), "user": user}
    for label in ["spam", "ham"] * 3:
        model.learn_one(x, label)
        assert model.classify_one(x).label == label
        assert (probability(model, x) > 0.5) == (label == "spam")


@pytest.mark.parametrize("user", ["ann", None])
def test_forgetting_takes_a_lesson_back(model, user):
    x = {"text": "entirely novel wording about gardens", "user": user}
    before, facts = probability(model, x), model.describe()
    assert not model.forget_one(x)
    model.learn_one(x, "spam")
    assert probability(model, x) > before + 0.2
    assert model.forget_one(x)
    assert probability(model, x) == pytest.approx(before, abs=0.05)
    assert not model.classify_one(x).taught
    assert model.describe()["spam_learned"] == facts["spam_learned"]


def test_users_may_disagree_and_a_new_one_starts_from_the_global_model(model):
    def newsletter(number, user):
        return {"text": f"weekly garden news issue {number}: roses, tulips and compost", "user": user}

    for number in range(8):
        model.learn_one(newsletter(number, "ann"), "spam")
        model.learn_one(newsletter(number, "bob"), "ham")
    assert [model.classify_one(newsletter(99, user)).label for user in ("ann", "bob")] == ["spam", "ham"]
    assert probability(model, newsletter(99, "new")) == probability(model, newsletter(99, None))


def test_a_user_who_marks_everything_wrongly_barely_moves_the_others(model):
    others = [{"message": mail(n % 2 == 1, n), "user": "bob"} for n in range(2000, 2200)]
    before = model.classify_many(others)
    lies = range(3000, 4000)
    model.learn_many(
        [{"message": mail(n % 2 == 1, n), "user": "liar"} for n in lies], [1 - n % 2 for n in lies]
    )
    after = model.classify_many(others)
    assert [verdict.label for verdict in after] == [verdict.label for verdict in before]
    assert np.mean([abs(a.probability - b.probability) for a, b in zip(after, before, strict=True)]) < 0.02
    assert model.classify_one(others[0] | {"user": "liar"}).label == "spam"


@pytest.mark.parametrize("first", [True, False])
def test_one_class_may_be_taught_after_the_other(first):
    model = SpamFilter(18)
    for label in (first, not first):
        model.learn_many([{"message": mail(label, n), "user": "ann"} for n in range(400)], [label] * 400)
    for user in ("ann", "bob"):
        flags = model.predict_many(
            [{"message": mail(n % 2 == 1, n), "user": user} for n in range(1000, 1200)]
        )
        assert sum(flags[::2]) <= 2
        assert sum(flags[1::2]) >= 95


@pytest.mark.parametrize("words", [HAM_WORDS + COMMON_WORDS, ["filler"], [f"w{n}x" for n in range(5000)]])
@pytest.mark.parametrize("n_words", [1000, 100_000])
def test_padding_does_not_hide_spam(model, words, n_words):
    padding, spam = " ".join(random.Random(0).choices(words, k=n_words)), text(True, 1, 120)
    for body in (f"{padding} {spam}", f"{spam} {padding}"):
        assert model.predict_one({"message": mail(True, 7000, body)})


def test_explanations_are_readable_and_add_up(model):
    model.learn_one({"text": "garden viagra 免费发票", "user": "ann"}, "ham")
    x = {"message": mail(True, 8000, "Garden, v i a g r a 免费发票 " + text(True, 2)), "user": "ann"}
    pieces, p = model.explain(x), probability(model, x)
    assert sum(piece.total for piece in pieces) == pytest.approx(math.log(p / (1 - p)), abs=1e-4)
    assert sum(model.explain_one(x).values()) == pytest.approx(math.log(p / (1 - p)), abs=1e-4)
    by_text = {piece.text: piece for piece in pieces}
    assert max(pieces, key=lambda piece: piece.shared).text.removeprefix("subject: ") in SPAM_WORDS
    assert by_text["v i a g r a"].shared > 0 > by_text["v i a g r a"].personal
    assert by_text["免费发票"].personal < 0
    assert "from: a@example.org" in by_text


def test_batches_of_long_and_short_mail_score_as_their_rows_do(model):
    model.learn_one({"text": text(True, 1), "user": "ann"}, "ham")
    sizes, users = [0, 5, 400, 2000, 50], ["ann", None, "new"]
    rows = [{"text": text(n % 2 == 1, n, sizes[n % 5]), "user": users[n % 3]} for n in range(30)]
    assert [answer[True] for answer in model.predict_proba_many(rows)] == [
        probability(model, x) for x in rows
    ]


def test_the_engine_and_river_can_drive_it():
    labels = [n % 2 == 1 for n in range(100)]
    rows = [{"text": text(label, n), "user": n % 3} for n, label in enumerate(labels)]
    by_rows, by_events = SpamFilter(14), SpamFilter(14)
    assert (
        evaluate.progressive_val_score(zip(rows, labels, strict=True), by_rows, metrics.ROCAUC()).get() > 0.9
    )
    encoded = by_events.encode(pa.RecordBatch.from_pylist(rows))
    by_events.run(encoded.data, Events.each_row(PREDICT_THEN_LEARN, np.array(labels, float)))
    assert state(by_events) == state(by_rows)


def test_a_row_of_numbers_is_learned_from_with_a_warning():
    labels = [n % 2 == 1 for n in range(100)]
    rows = [dict(Counter(text(label, n).split())) for n, label in enumerate(labels)]
    by_rows, by_batch = SpamFilter(14), SpamFilter(14)
    with pytest.warns(UserWarning, match='no "message" or "text"'):
        auc = evaluate.progressive_val_score(zip(rows, labels, strict=True), by_rows, metrics.ROCAUC())
    assert auc.get() > 0.9
    with pytest.warns(UserWarning, match='no "message" or "text"'):
        by_batch.learn_many(pd.DataFrame(rows), labels)
    assert state(by_batch) == state(by_rows)
    with pytest.raises(streamml.InputError, match="'size' is not a finite number"):
        by_rows.learn_one({"size": np.inf}, True)


@pytest.mark.parametrize("row", [{"body": "hi", "size": 2}, {"text": 5}, {"text": "a", "message": b"b"}])
def test_a_bad_row_changes_nothing(model, row):
    before = state(model)
    with pytest.raises(streamml.InputError, match=r"row 1.*text"):
        model.learn_many([{"text": "fine"}, row], [True, True])
    assert state(model) == before


def test_the_ledger_drops_only_the_oldest_of_a_bucket():
    ledger, keys = Ledger(3, 1), [number << 33 for number in range(1, 11)]
    for number, key in enumerate(keys, 1):
        ledger.put(key, [number])
    ledger.remove(keys[5])
    assert ledger.first_numbers(np.array(keys, np.uint64)).tolist() == [0, 0, 3, 4, 5, 0, 7, 8, 9, 10]


def test_a_copy_from_an_mbox_is_the_same_lesson(model):
    first, second = (mail(True, 999, f"free pills\n{quote}From the casino") for quote in ("", ">"))
    model.learn_one({"message": first}, "spam")
    assert model.classify_one({"message": second}).taught
