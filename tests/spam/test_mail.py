import base64
import email
import email.policy
import random
import tarfile
from email.errors import MissingHeaderBodySeparatorDefect
from email.message import EmailMessage

import pytest

from streamml.spam import mail
from streamml.spam.mail import read_message
from streamml.spam.tokens import split_tokens


def keys(text):
    return split_tokens([text]).keys.tolist()


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize(
    ("charset", "words"),
    [("utf-8", "naïve 中文"), ("gb2312", "免费发票"), ("koi8-r", "привет"), ("cp1252", "€5")],
)
def test_encodings_and_charsets_are_decoded(encoding, charset, words):
    message = EmailMessage()
    message["Subject"] = f"about {words}"
    message.set_content(f"plain {words}", charset=charset, cte=encoding)
    message.add_alternative(f"<p>html {words}</p>", subtype="html", charset=charset, cte=encoding)
    message.add_attachment(b"SECRET", "application", "zip", filename=f"{words}.zip")
    document = read_message(message.as_bytes())
    assert f"subject: about {words}" in document.headers
    assert f"attachment: {words}.zip" in document.headers
    assert f"plain {words}" in document.body
    assert f"html {words}" in document.body
    assert "SECRET" not in document.body


def test_html_gives_what_a_reader_sees_and_where_it_links():
    html = b"<style>p{color:red}</style><td>V<!--x-->i<zz>a</zz>gra&#33;<td><img src=http://x.test/a alt=Buy>"
    body = read_message(b"content-type: TEXT/HTML\n\n" + html).body
    assert body.split() == ["Viagra!", "http://x.test/a", "Buy"]


@pytest.mark.parametrize(
    "raw",
    [
        b"Content-Transfer-Encoding: base64\n\n"
        + base64.b64encode(b"the hidden words!!")
        + b"\n-- \nfooter*",
        b" stray\nSubject: =?utf-8?b?aGlkZGVu?=\n\nx",
        b"Content-Type: multipart/mixed; boundary=never\n\nhidden",
        b"Content-Type: multipart/mixed\n\nhidden",
        b"Content-Type: text/plain; charset=punycode\n\nhidden",
        b"Content-Type: text\n\nhidden",
        b"Content-Type: message/rfc822\n\nSubject: inner\n\nhidden",
        b"Content-Type: message/rfc822\n\n" * 3000 + b"\nhidden",
        b"".join(b"Content-Type: multipart/mixed; boundary=b%dx\n\n--b%dx\n" % (n, n) for n in range(2000))
        + b"\nhidden",
        b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\npad\n" * 5000 + b"--b\n\nhidden\n--b--",
        b"Subject: " + b"=?utf-8?q?a?= " * 100_000 + b"\n\nhidden",
        b' x\nContent-Type: text/plain; a="' + b";" * 200_000 + b"\n\nhidden",
        b"To: a\r\rhidden",
        b"X-Pad: x\n" * 20_000 + b"\nhidden",
        b"\n" + b"pad " * 2_000_000 + b"hidden",
        b"Content-Type: text/html\n\n" + b"<div>" * 200_000 + b"hidden",
    ],
    ids=lambda raw: str(len(raw)),
)
def test_broken_or_padded_mail_keeps_its_words(raw):
    document = read_message(raw)
    assert "hidden" in document.body
    assert len(document.body) <= mail.MAX_TEXT


def test_verdicts_of_other_filters_are_not_read():
    clean = b"Subject: hello\nFrom: a@example.org\n\nbody"
    tags = b"X-Spam-Flag: YES\nX-Bogosity: Spam\nX-Rspamd-Score: 9\nX-Unheard-Of-Filter: junk\n"
    for subject in (
        b"hello",
        b"[SPAM] hello",
        b"*****SPAM***** hello",
        b"{Spam?} hello",
        b"***SPAM(7.1)*** hello",
    ):
        assert read_message(tags + clean.replace(b"hello", subject)) == read_message(clean)


@pytest.mark.parametrize(
    "disguise",
    [
        "VIAGRA",
        "v.i.a.g.r.a",
        "V I A G R A",
        "v-i_a*g.r.a",
        "vi\u200bag\xadra",
        "víàgrä",
        "ｖｉａｇｒａ",
        "𝐯𝐢𝐚𝐠𝐫𝐚",
    ],
)
def test_disguises_give_the_plain_word(disguise):
    assert keys(f"buy {disguise} now") == keys("buy viagra now")


def test_what_only_looks_spelled_out_is_left_alone():
    assert len(keys("1.2.3.4")) == 7
    assert keys("a v.i.a.g.r.a a day") == keys("a viagra a day")
    assert keys("免费发票") == keys("免 费 发 票")


def test_mangled_messages_always_parse():
    message = EmailMessage()
    message["Subject"] = "héllo"
    message.set_content("naïve", cte="base64")
    message.add_alternative("<a href=x>é</a>", subtype="html", cte="quoted-printable")
    message.add_attachment(b"x", "application", "zip", filename="é.zip")
    message.set_boundary("outer")
    rng, splices = (
        random.Random(0),
        [b"\n", b"\0", b"\xff", b"=?x?q?", b"*", b'"', b";", b" ", b"'", b"--", b""],
    )
    whole = message.as_bytes()
    for _ in range(1500):
        raw = bytearray(rng.choice([b"", b" x\n"]) + whole)
        for at in rng.sample(range(len(raw)), 6):
            raw[at : at + rng.randrange(3)] = rng.choice(splices)
        split_tokens(read_message(bytes(raw)))


def test_public_samples_yield_the_words_that_the_standard_library_finds(data):
    with tarfile.open(data / "formats" / "emails.tar.gz") as archive:
        samples = {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}
    compared = 0
    for name, raw in samples.items():
        body = read_message(raw).body
        for part in email.message_from_bytes(raw, policy=email.policy.compat32).walk():
            # After a bad header line, the standard library takes the other headers for the body.
            strayed = any(isinstance(each, MissingHeaderBodySeparatorDefect) for each in part.defects)
            if part.get_content_type() == "text/plain" and not (part.get_filename() or strayed):
                try:
                    words = part.get_payload(decode=True).decode(part.get_content_charset("ascii")).split()
                except (LookupError, ValueError):
                    continue
                compared += 1
                assert [word for word in words if word.isalpha() and word not in body] == [], name
    assert len(samples) == 75
    assert compared > 50


@pytest.mark.parametrize("rest", [b"", b"\nor never\n", b"\n\nor never\n"])
def test_plain_text_that_starts_like_a_header_is_read(rest):
    raw = b"URGENT: claim your prize" + rest
    for given in (raw, b"X-Spam-Flag: YES\n" + raw):
        assert read_message(given).body.split() == raw.decode().split()


@pytest.mark.parametrize("kind", [b"plain", b"html"])
def test_blank_space_on_both_sides_hides_nothing(kind):
    blank = b" \n" * 400_000
    raw = b"Content-Type: text/%s\n\n%scheap pills%s" % (kind, blank, blank)
    assert read_message(raw).body.split() == ["cheap", "pills"]
