import csv
import io
import json
import mailbox
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

import streamml
from streamml.cli.app import run
from streamml.spam import SpamFilter
from streamml.spam.evaluation import measures
from streamml.spam.mailboxes import find_messages
from tests.spam.messages import mail, text, trained

SPAM = [sys.executable, "-m", "streamml", "spam"]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.setenv("PYTHONPATH", str(Path(streamml.__file__).parents[1]))
    monkeypatch.setenv("STREAMML_SPAM_MODEL", "m.sml")
    monkeypatch.chdir(tmp_path)

    def call(arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code, output = run(["spam", *arguments.split()]), capsysbinary.readouterr()
        assert code == status, output.err
        return (
            output.err.decode() if status else json.loads(output.out) if "--json" in arguments else output.out
        )

    return call


def fill(box, is_spam, numbers):
    for number in numbers:
        box.add(mail(is_spam, number))
    box.close()


def test_mailboxes_are_learned_once_and_classified(cli):
    fill(mailbox.mbox("junk"), True, range(60))
    inbox = mailbox.Maildir("inbox")
    fill(inbox.add_folder("Junk"), True, range(100, 105))
    fill(inbox, False, range(60))
    counts = {"spam": 60, "ham": 60, "forgotten": 0, "unchanged": 0, "ready": True}
    assert cli("train --spam junk --ham inbox --bits 16 --json") == counts
    assert Path("m.sml").stat().st_mode & 0o077 == 0
    assert cli("train --as spam --json", Path("junk").read_bytes())["unchanged"] == 60
    assert cli("train --forget - --json", mail(True, 3))["forgotten"] == 1
    Path("new.eml").write_bytes(mail(False, 999))
    lines = [line.split(b"\t") for line in cli("classify inbox/.Junk new.eml").splitlines()]
    assert [line[0] for line in lines] == [b"spam"] * 5 + [b"ham"]
    assert lines[-1][2] == b"new.eml"


def test_an_mbox_is_split_as_the_standard_library_splits_it(tmp_path):
    box, bodies = mailbox.mbox(tmp_path / "box"), ["one\n\nFrom me\nTo: you", "", "From here on"]
    for number, body in enumerate(bodies):
        box.add(mail(True, number, body))
    box.close()
    found = find_messages(str(tmp_path / "box"))
    assert [message.parse().body.partition("\n")[2].strip() for message in found] == bodies
    assert b"".join(message.read() for message in found) == (tmp_path / "box").read_bytes()


def test_tables_of_texts_and_of_raw_mail(cli):
    rows = [("spam" if n % 2 else "ham", text(n % 2 == 1, n), "007") for n in range(80)]
    with Path("sms.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Kind", "Body", "User"), *rows, ("", "no label", "")])
    assert cli("train sms.csv --label kind --text body --bits 16 --json")["spam"] == 40
    assert streamml.load("m.sml").classify_one({"text": rows[1][1], "user": "007"}).taught
    pyarrow.parquet.write_table(pa.table({"message": [mail(True, 1), mail(False, 2)]}), "mail.parquet")
    assert [each["verdict"] for each in cli("classify mail.parquet --json")["messages"]] == ["spam", "ham"]
    assert "--text" in cli("classify sms.csv", status=1)


@pytest.mark.parametrize("envelope", [b"", b"From a@example.org Mon Jan  1 00:00:00 2024\n"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_passing_through_changes_no_other_byte(cli, envelope, ending):
    trained().save("m.sml")
    raw = (b"X-Spam-Flag: NO\n" + mail(True, 999) + b"\nFrom x\nTo: \xff\0").replace(b"\n", ending)
    output = cli("classify --pass-through", envelope + raw)
    assert output.startswith(envelope + b"X-Spam-Flag: YES" + ending)
    assert output.endswith(raw)
    added = output[len(envelope) : -len(raw)].splitlines(keepends=True)
    assert all(line.startswith(b"X-Spam-") and line.endswith(ending) for line in added)


def test_without_a_model_mail_passes_unflagged(cli):
    assert cli("classify -p", mail(True, 1)).startswith(b"X-Spam-Status: No")
    assert not list(Path().iterdir())


def test_explanations_cannot_steer_the_terminal(cli):
    trained().save("m.sml")
    output = cli("explain --top 99", mail(True, 999, "viagra \x1b[2Jcasino"))
    assert b"viagra" in output
    assert b"\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("train a.eml", "--as"), ("train --spam none", "none"), ("train --spam a.eml --bits 9", "bits")],
)
def test_mistakes_are_named_and_change_nothing(cli, arguments, cause):
    SpamFilter(12).save("m.sml")
    before = Path("m.sml").read_bytes()
    Path("a.eml").write_bytes(mail(True, 1))
    assert cause in cli(arguments, status=1)
    assert Path("m.sml").read_bytes() == before


def test_concurrent_training_loses_nothing(cli):
    for number in range(3):
        fill(mailbox.mbox(f"box{number}"), True, range(300 * number, 300 * number + 300))
    runs = [subprocess.Popen([*SPAM, "train", "--bits", "14", "--spam", f"box{n}"]) for n in range(3)]
    assert [each.wait() for each in runs] == [0, 0, 0]
    assert streamml.load("m.sml").describe()["spam_learned"] == 900


def test_workers_keep_the_order(cli):
    model, messages = trained(), [mail(n % 3 == 0, n) for n in range(2100)]
    model.save("m.sml")
    Path("box").write_bytes(b"".join(b"From x\n" + raw + b"\n" for raw in messages))
    output = json.loads(subprocess.check_output([*SPAM, "classify", "box", "--json"]))
    expected = model.predict_proba_many([{"message": raw} for raw in messages])
    assert [each["score"] for each in output["messages"]] == [each[True] for each in expected]


@pytest.mark.parametrize("flag", ["", "--no-users"])
def test_evaluate_scores_each_message_before_learning_it(cli, flag):
    Path("corpus").mkdir()
    model, expected, lines = SpamFilter(14), [], []
    for n in range(300):
        label, raw = "spam" if n % 2 else "ham", mail((n % 2 == 1) != (n % 7 == 0), n)
        Path(f"corpus/{n}").write_bytes(raw)
        lines.append(f"{label} {n} u{n % 3}")
        x = {"message": raw, "user": None if flag else f"u{n % 3}"}
        expected.append(model.predict_proba_one(x)[True])
        model.learn_one(x, label)
    Path("corpus/index").write_text("\n".join(lines))
    result = cli(f"evaluate corpus/index --bits 14 --scores s.csv --json {flag}")
    assert [float(row["score"]) for row in csv.DictReader(Path("s.csv").read_text().splitlines())] == expected
    assert result["one_minus_auc_percent"] == pytest.approx(100 - 100 * roc_auc_score([0, 1] * 150, expected))
    Path("corpus/index").write_text("ham 0\njunk 1\n")
    assert "line 2" in cli("evaluate corpus/index", status=1)


def test_missed_spam_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.random(5000) < 0.4
    scores = (rng.normal(size=5000) + 3 * labels).round(1)
    false, true, _ = roc_curve(labels, scores, drop_intermediate=False)
    expected = [100 - 100 * true[false <= rate].max() for rate in (0.01, 0.001)]
    assert list(measures(scores, labels).values())[1:] == pytest.approx(expected)
