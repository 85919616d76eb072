"""What one cell of text means as a number, a truth value or a time. Each reader raises ValueError."""

import datetime as dt
import re
import unicodedata

# In a column of text these are words like any other: NA is Namibia.
NO_LABEL = ("NA", "N/A", "n/a", "#N/A", "NULL", "Null", "null", "NaN", "NAN", "nan", "na", "\\N", "<NA>")
NO_VALUE = (*NO_LABEL, "None", "none", "nil", "NaT", "?", "-")
_ABSENT = {"", *(word.casefold() for word in NO_VALUE)}

PLAIN_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_PLAIN = re.compile(rf"{PLAIN_NUMBER}|[-+]?(?:inf|infinity)", re.IGNORECASE)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?(?:e-2)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?(?:e-2)?"),
}
CURRENCY = "[$€£¥₹]"
_NEGATIVE = re.compile(r"\(([^-+]+)\)|([^-+]+)-")  # as accountants write it
_AMOUNT = re.compile(rf"([-+]?){CURRENCY} ?(.+)|()(.+?) ?{CURRENCY}")
_TRUTHS = {"true": True, "false": False}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
UTC_SUFFIX = " (?:UTC|GMT)$"
_CLOCKS = (
    *("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %H:%M:%S%z", " %H:%M:%S %z", ":%H:%M:%S %z"),
    *(" %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", ", %H:%M", ", %I:%M:%S %p", ", %I:%M %p"),
)
DATE_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%a, %d %b %Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
)


def is_absent(text: str) -> bool:
    return text.strip().casefold() in _ABSENT


def number(text: str, decimal: str | None = None) -> float:
    """`decimal` is the file's decimal mark. Until it is known, a comma could mean either thing."""
    if not text.isascii():  # full-width digits, no-break spaces and the typographic minus
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if amount := _AMOUNT.fullmatch(text):
        text = "".join(amount.groups(""))
    elif text.endswith("%"):
        text = text[:-1].rstrip() + "e-2"
    if decimal and _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-\de{decimal}]", "", text)
    if decimal == ",":
        text = text.translate(str.maketrans(",.", ".,"))
    if not _PLAIN.fullmatch(text):
        raise ValueError(text)
    return float(text)


def is_number(text: str, decimal: str | None = None) -> bool:
    try:
        number(text, decimal)
    except ValueError:
        return False
    return True


def truth(text: str) -> bool:
    if (meaning := _TRUTHS.get(text.casefold())) is not None:
        return meaning
    return bool((0, 1).index(number(text)))


def is_truth(text: str) -> bool:
    return text.casefold() in _TRUTHS


def microseconds(text: str, date_format: str = "", usual: str | None = None) -> int:
    """Counted from 1970. The time is in `date_format` or ISO 8601, and in UTC unless it has an offset.

    `usual` is a `whole_format` to try first.
    """
    text = re.sub(UTC_SUFFIX, "", text)
    moment = (usual and _parsed(text, usual)) or _formatted(text, date_format) or _iso(text)
    return (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH) // dt.timedelta.resolution


def whole_format(text: str, date_format: str) -> str | None:
    """The format with the time of day that follows the date in this text, if one fits."""
    return next((date_format + clock for clock in _CLOCKS if _parsed(text, date_format + clock)), None)


def is_time(text: str, date_format: str = "") -> bool:
    try:
        microseconds(text, date_format)
    except ValueError:
        return False
    return True


def _iso(text: str) -> dt.datetime:
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        if moment := _formatted(text, "%Y-%m-%d"):  # spreadsheets drop the zero of 09:05
            return moment
        raise


def _formatted(text: str, date_format: str) -> dt.datetime | None:
    moments = (_parsed(text, date_format + clock) for clock in (_CLOCKS if date_format else ()))
    return next(filter(None, moments), None)


def _parsed(text: str, whole: str) -> dt.datetime | None:
    try:
        return dt.datetime.strptime(text, whole)
    except (ValueError, re.error):  # re.error: the format has a clock of its own
        return None
