"""Log files that break other readers. "Late" is row 90,000, in a later block than any sample."""

import csv
import datetime as dt
import io
import random

import pyarrow as pa
import pytest

import streamml
from streamml import InputError
from tests.sources.reading import chunks_of, outcome_of, read_all

LATE = 90_000
PADDING = "x" * 60
CLEAN = "site,price,count\nnews,1.5,1\nbig shop,1234.25,2\nblog,-3,3\n"


def late(write, usual, last, name="log.csv", header="a,b\n"):
    """The last two rows and all the rejects of a file whose row 90,000 is `last`."""
    chunks = chunks_of(write(header + f"{usual}\n" * (LATE - 1) + last, name))
    assert len(chunks) > 1
    tail = outcome_of([chunks[-1]._replace(batch=chunks[-1].batch[-2:])])
    rejects = [reject for chunk in chunks for reject in chunk.rejects]
    return tail.rows, rejects, sum(chunk.batch.num_rows for chunk in chunks)


def test_a_late_fraction_among_whole_numbers_is_kept(write):
    rows, rejects, _ = late(write, f"1,{PADDING}", "1.75,y\n")
    assert [row["a"] for row in rows] == [1, 1.75] and not rejects


def test_an_empty_column_takes_late_numbers(write):
    rows, rejects, _ = late(write, f",{PADDING}", "2.5,y\n")
    assert [row.get("a") for row in rows] == [None, 2.5] and not rejects


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ("oops,y\n", "column 'a' holds numbers, but this is 'oops'"),
        ("1,y,z\n", "3 fields"),
        ("1", "1 field,"),
        ('1,"cut sho', "quote"),
        ("1,café".encode()[:-1].decode(errors="surrogateescape"), "--encoding"),
    ],
    ids=["word", "ragged", "cut", "cut in quotes", "cut in a letter"],
)
def test_a_late_bad_row_is_rejected_with_its_line(write, last, reason):
    def write_raw(text, name):
        return write(text.encode(errors="surrogateescape"), name)

    _, (reject,), n_rows = late(write_raw, f"1,{PADDING}", last)
    assert (n_rows, reject.line) == (LATE - 1, LATE + 1)
    assert reject.file.endswith("log.csv") and reason in reject.reason and reject.text[0] == last[0]


def test_a_late_json_key_is_a_new_column_and_objects_get_dotted_names(write):
    usual = f'{{"a": 1, "user": {{"name": "{PADDING}"}}}}'
    rows, rejects, _ = late(
        write, usual, '{"a": 1.75, "user": {"home": {"zip": 7}}, "new": "x"}', "l.jsonl", ""
    )
    assert rows == [{"a": 1, "user.name": PADDING}, {"a": 1.75, "user.home.zip": 7, "new": "x"}]
    assert not rejects


@pytest.mark.parametrize("n_numbers", [3, 3000])
def test_words_for_nothing_are_absent_in_a_numeric_column(write, n_numbers):
    gaps = ["NA", "n/a", "null", "NaN", "None", "nUlL", " NA ", "", "#N/A", "?"]
    outcome = read_all(write("a,b\n" + "1.5,x\n" * n_numbers + "".join(f"{gap},x\n" for gap in gaps)))
    assert outcome.column("a") == [1.5] * n_numbers + [None] * len(gaps) and not outcome.rejects


def test_nan_is_null_even_where_it_is_the_only_gap(write):
    assert read_all(write("a,b\n1,x\nNaN,y\n")).column("a") == [1, None]


@pytest.mark.parametrize(
    "values",
    [
        ["DE", "NA", "FR", "NA"],
        ["007", "1e5", "abc", "A-1"],
        ["007", "1e5", "abc", "12", "13"],
        ["12345678901234567890", "12345678901234567891"],
        [*(f"{code:03}" for code in range(30)), "1e5", "abc"],
        ["08123", "94110", "10001"],
        ["10.0.0.1", "192.168.100.200", "1.2.3"],
    ],
)
def test_codes_are_kept_as_written(write, values):
    outcome = read_all(write("code,n\n" + "".join(f"{value},1\n" for value in values * 30)))
    assert outcome.column("code") == values * 30 and not outcome.rejects


def test_a_mostly_numeric_column_never_becomes_categories_in_silence(write):
    for n_words in (1, 4, 30, 45):
        values = [f"word{i}" for i in range(n_words)] + [str(i / 2) for i in range(100 - n_words)]
        outcome = read_all(write("a,b\n" + "".join(f"{value},x\n" for value in values)))
        assert len(outcome.rejects) == n_words or "'a' looks numeric" in outcome.notes[0]
    assert "mixes $ and €" in read_all(write("a,b\n$1.50,x\n€20,y\n")).notes[0]
    assert "'1.5 kg'" in read_all(write("a,b\n1.5 kg,x\n20 g,y\n")).notes[0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace(",", " , ").replace("\n", " \n"),
        CLEAN.replace("big shop", '"big shop"').replace(",", ", "),
        CLEAN.replace("site,price", "SITE ,Price"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales report\n\n" + CLEAN,
        "Sales report,,\nExported,2024-01-31,\n,,\n" + CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace("-3", "\N{MINUS SIGN}3"),
        CLEAN.replace("-3", "(3)"),
        CLEAN.replace("-3", "3-"),
        CLEAN.replace("big", "site,price,count\nbig"),
        CLEAN.replace("big", "\ufeffsite,price,count\r\nbig"),
    ],
)
def test_other_ways_to_save_a_table_read_as_the_clean_one(write, text):
    outcome = read_all(write(text))
    assert outcome.rows == read_all(write(CLEAN, "clean.csv")).rows and not outcome.rejects
    assert bool(outcome.notes) == ("Sales" in text)


def test_a_comma_that_could_be_either_mark_is_not_guessed(write):
    outcome = read_all(write("a;b\n1,234;x\n5;y\n"))
    assert outcome.column("a") == [5] and "decimals or thousands" in outcome.rejects[0].reason


def test_the_decimal_option_settles_what_the_values_do_not(write):
    path = write("a;b\n1,234;x\n5;y\n")
    assert read_all(path, decimal="comma").column("a") == [1.234, 5]
    assert read_all(path, decimal="point").column("a") == [1234, 5]
    path = write("a;b\n" + "".join(f"{n}.234;x\n" for n in range(1, 7)) + "950;y\n")
    assert "--decimal comma" in read_all(path).notes[0]
    assert read_all(path, decimal="comma").column("a")[-2:] == [6234, 950]


@pytest.mark.parametrize("n_rows", [5, 300], ids=["one by one", "by Arrow"])
@pytest.mark.parametrize("role", ["numbers", "labels", "columns"])
@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        lambda n: f"{'-' * (n < 0)}${abs(n):,.2f}",
        lambda n: f"{n:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda n: f"{n:,.2f}".translate(str.maketrans(",.", "\xa0,")),
        lambda n: f"{n * 100:,.1f}%",
        lambda n: f"(£{-n:,.2f})" if n < 0 else f"£{n:,.2f}",
    ],
)
def test_amounts_are_numbers_also_as_labels(write, spell, role, n_rows):
    amounts = [(-1) ** n * (n**3 * 40 + 0.25) for n in range(n_rows)]
    outcome = read_all(write("a;b\n" + "".join(f"{spell(n)};x\n" for n in amounts)), **{role: ["a"]})
    assert list(map(float, outcome.column("a"))) == amounts


def test_class_labels_keep_their_spelling(write):
    labels = ["$10", "10%", "1.50", "1.2.3", "a, b", "(1)"]
    assert read_all(write("y;b\n" + "".join(f"{y};x\n" for y in labels)), labels=["y"]).column("y") == labels


@pytest.mark.parametrize("last", ["Total,1232.75,6\n", '"Grand Total",,"6"\r\n,,\n', "SUM:,1232.75,"])
def test_a_last_row_of_totals_is_skipped_with_a_warning(write, last):
    clean = read_all(write(CLEAN, "clean.csv")).rows
    outcome = read_all([write(CLEAN + last, f"{part}.csv") for part in range(3)])
    assert outcome.rows == clean * 3 and not outcome.rejects
    assert ["totals" in note for note in outcome.notes] == [True] * 3


@pytest.mark.parametrize(
    "text", ["a,b\nsum,1\nmax,2\nsum,3\n", "a,b\nx,y\nTotal,z\n", 'a,b\nx,"y\nTotal,3"\n']
)
def test_other_last_rows_are_kept(write, text):
    outcome = read_all(write(text))
    assert outcome.rows[-1]["a"] != "max" and not outcome.notes and not outcome.rejects


def test_a_late_decimal_comma_among_whole_numbers(write, small_blocks):
    assert read_all(write("a;b\n" + "1;x\n" * 500 + "1,75;y\n")).rows[-1]["a"] == 1.75


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%MZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M"),
        *("%Y-%m-%d %H:%M:%S UTC", "%Y-%-m-%-d %H:%M", "%-m/%-d/%y %H:%M", "%d/%b/%Y:%H:%M:%S +0000"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%d.%m.%Y, %H:%M", "%Y年%m月%d日 %H:%M"),
    ],
)
def test_dates_in_any_order_that_the_values_show(write, spelling):
    times = [dt.datetime(2024, 5, day, 15, 30) for day in (1, 2, 25)]
    path = write("when,n\n" + "".join(f'"{time:{spelling}}",1\n' for time in times))
    assert read_all(path).column("when") == read_all(path, times=["WHEN"]).column("when") == times


def test_dates_that_could_be_either_way_round_are_not_guessed(write):
    path = write("when,n\n01/02/2024,1\n03/02/2024,2\n")
    assert "day-first or month-first" in read_all(path).notes[0]
    with pytest.raises(InputError, match=r"day-first or month-first.*--date-format"):
        read_all(path, times=["when"])
    assert read_all(path, times=["when"], date_format="%d/%m/%Y").rows[0]["when"] == dt.datetime(2024, 2, 1)


def test_the_date_format_also_settles_columns_that_are_features(write):
    path = write("when,n\n01/02/2024,1\n03/02/2024,2\n")
    assert read_all(path, date_format="%m/%d/%Y").column("when")[1] == dt.datetime(2024, 3, 2)


def test_days_that_do_not_exist_are_rejected_in_any_spelling(write):
    days = [dt.datetime(2023, 1, 1, 9, 30) + dt.timedelta(days) for days in range(400)]
    texts = [
        *(f"{day:%d/%m/%Y %H:%M}" for day in days),
        "29/02/2023 09:30",
        "31/04/2023 09:30",
        "1/1/23 09:30",
    ]
    outcome = read_all(write("t,n\n" + "".join(f"{text},1\n" for text in texts)))
    assert outcome.column("t") == days and outcome.rejected_lines == [402, 403, 404]


def test_an_offset_does_not_hide_a_day_that_does_not_exist(write):
    texts = [*(f"{day}/Apr/2024:00:30:00 +0100" for day in range(10, 32)), "30/Feb/2023:23:30:00 -0500"]
    outcome = read_all(write("t,n\n" + "".join(f"{text},1\n" for text in texts)))
    assert outcome.column("t") == [dt.datetime(2024, 4, day, 23, 30) for day in range(9, 30)]


def test_offsets_become_utc_and_impossible_dates_are_rejected(write):
    times = ["2024-01-01T05:30+05:30", "2024-01-01 00:00", "2024-01-01T00:00:00.000000001Z", "2024-02-30"]
    outcome = read_all(write("t,n\n" + "".join(f"{time},1\n" for time in times)))
    assert outcome.column("t") == [dt.datetime(2024, 1, 1)] * 3 and outcome.rejected_lines == [5]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_another_encoding_needs_the_option_that_the_message_names(write, small_blocks, encoding, name):
    text = "site,n\n" + "café,1\n" * 300 if name == "log.csv" else '{"site": "café", "n": 1}\n' * 300
    path = write(text.encode(encoding), name)
    with pytest.raises(InputError, match=rf"{name}: line \d .*--encoding"):
        read_all(path)
    assert read_all(path, encoding=encoding).rows == [{"site": "café", "n": 1}] * 300


def test_a_stray_quote_costs_one_line(write, small_blocks):
    lines = [f'{i},"text {i}",5" disk\n' for i in range(200)]
    lines[50], lines[120] = '50,"never closed,x\n', '120,"two\nlines",x\n'
    outcome = read_all(write("n,text,size\n" + "".join(lines)))
    assert outcome.rejected_lines == [52] and outcome.column("n") == [*range(50), *range(51, 200)]
    assert outcome.rows[119]["text"] == "two\nlines" and outcome.places[-1][1] == 202


@pytest.mark.parametrize("seed", range(6))
def test_values_over_several_lines_read_as_the_csv_module_wrote_them(write, small_blocks, seed):
    rng, text, starts = random.Random(seed), io.StringIO(), []
    writer = csv.writer(text, lineterminator=("\n", "\r\n")[seed % 2])
    writer.writerow(["n", "text"])
    notes = ["a" + "".join(rng.choices(["\n", "\r\n", '"', ",", "word "], k=6)) + "z" for _ in range(300)]
    for n, note in enumerate(notes):
        starts.append(text.getvalue().count("\n") + 1)
        writer.writerow(["oops" if n == 200 else n, note])
    outcome = read_all(write(text.getvalue().encode()))
    assert outcome.rejected_lines == [starts.pop(200)] and notes.pop(200)[-1] in outcome.rejects[0].text
    assert outcome.column("text") == notes and [line for _, line in outcome.places] == starts


def test_roles_override_what_the_values_show(write):
    path = write("id,hour,y,skip\n1,01,NA,a\n2.50,02,None,b\n")
    (chunk,) = chunks_of(path, text="ID", numbers=["hour"], labels=["y"], ignore=["skip"])
    assert chunk.batch.to_pydict() == {"id": ["1", "2.50"], "hour": [1, 2], "y": [None, "None"]}
    assert chunk.skipped == ["skip"]


def test_true_and_false_are_booleans(write):
    (batch,) = streamml.read(write("a,b\nTrue,1\nFALSE,2\nNA,3\n1,4\n"))
    assert batch["a"].type == pa.bool_() and batch["a"].to_pylist() == [True, False, None, True]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("1.5,0,x\n2.5,1,y\n", "log.csv", "add a header"),
        ("a,b,A\n1,2,3\n", "log.csv", "two columns are named 'a'"),
        (",".join(f"c{i}" for i in range(20_001)) + "\n", "log.csv", "over 20,000 columns"),
        ("a,b\n1," + "x" * (21 << 20), "log.csv", "line 2 is over 16 MB"),
        ('[{"a": 1},\n{"a": 2}]', "log.json", "one JSON array"),
        ('{\n "a": 1\n}\n', "log.json", "spread over lines"),
        ("{" + ",".join(f'"k{i}": 1' for i in range(20_001)) + "}", "log.jsonl", "over 20,000 keys"),
        (b"PK\x03\x04" + bytes(30), "log.xlsx", "Excel"),
        (b"PAR1\x15 and no more", "log.parquet", "cut short"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_read_is_refused_by_name_and_cause(write, content, name, message):
    with pytest.raises(InputError, match=f"{name}.*{message}") as caught:
        read_all(write(content, name))
    assert "\n" not in str(caught.value)


def test_read_warns_of_bad_rows_or_hands_them_over(write):
    path = write("a,b\n" + "1,2\n" * 20 + "3\n" * 7)
    with pytest.warns(UserWarning) as caught:
        assert sum(map(len, streamml.read(path))) == 20
    assert "line 22 is skipped" in str(caught[0].message) and "7 bad rows" in str(caught[-1].message)
    rejects = []
    list(streamml.read(path, on_reject=rejects.append))
    assert [reject.line for reject in rejects] == list(range(22, 29))


def test_labels_with_decimal_commas_stay_as_distinct_as_with_points(write):
    path = write("n;y\n1;1,2\n2;1,20\n3;\n4;2,3\n")
    labels = [label for batch in streamml.read(path, labels=["y"]) for label in batch["y"].to_pylist()]
    assert labels == ["1.2", "1.20", None, "2.3"]
