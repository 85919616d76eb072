"""Telling from a column's first values what kind of column it is."""

import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.sources import casting, spellings

SAMPLE_SIZE = 1000
NUMBER, TEXT, BOOLEAN, LABEL, TIME = "number", "text", "boolean", "label", "time"  # TIME may add ":FORMAT"

Sample = Counter[str]
_SIGN = spellings.CURRENCY
_NUMBER_LIKE = re.compile(
    rf"[-+(\N{{MINUS SIGN}}]?(?:{_SIGN}\s?-?)?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+|{_SIGN}|%)?[-)]?|[-+]?inf\w*",
    re.I,
)
_CODE = re.compile(r"0\d+|-?\d{16,}")  # as a number it would lose its zeros or its last digits
_WITH_UNIT = re.compile(r"-?\d[\d.,]*\s[^\W\d]{1,4}")
_DATE_LIKE = re.compile(
    r"(?:\d{1,4}[-/. 年]\w{1,9}[-/. 月]\d|[A-Za-z]{3,9},? \d\d?,? \w).{0,30}|\d{8}T.{2,20}"
)
_FEWEST_GROUPED = 5


def sample_of(texts: pa.Array) -> Sample:
    present = casting.without_gaps(texts).drop_null().slice(0, SAMPLE_SIZE)
    counts = Counter(present.to_pylist())
    return Counter({text: count for text, count in counts.items() if not spellings.is_absent(text)})


def decimal_mark(samples: Iterable[Sample]) -> str | None:
    """The mark that most of the numeric columns show. "1,234" shows neither."""
    votes: Counter[str] = Counter()
    for sample in samples:
        marked = [text for text in sample if "," in text or "." in text]
        if marked and 2 * _numbers_in(sample).total() > sample.total():
            for text in marked[:100]:
                marks = [mark for mark in ".," if spellings.is_number(text, mark)]
                if len(marks) == 1 and (marks == ["."] or "," in text):
                    votes[marks[0]] += 1
    return max(sorted(votes, reverse=True), key=votes.__getitem__, default=None)


def column_kind(name: str, sample: Sample, notes: list[str], quoted: bool, date_format: str | None) -> str:
    """`quoted` says that the format itself marks the values as strings, so digits alone are codes."""
    truths = Counter({text: count for text, count in sample.items() if spellings.is_truth(text)})
    if truths and _prevails(truths + Counter({digit: sample[digit] for digit in "01"}), sample):
        return BOOLEAN
    numbers = _numbers_in(sample)
    whole = all(text.lstrip("-").isdigit() for text in numbers)
    n_codes = _matching(_CODE, numbers).total()
    are_codes = (whole and (quoted or n_codes)) or 10 * n_codes > numbers.total()
    currencies = sorted(set(re.findall(_SIGN, "".join(numbers))))
    if _prevails(numbers, sample) and not are_codes and len(currencies) < 2:
        return NUMBER
    formats = _date_formats(sample)
    if len(formats) > 1 and date_format:
        formats = [form for form in formats if date_format.startswith(form)] or formats
    if len(formats) == 1:
        return f"{TIME}:{formats[0]}"
    if formats:
        notes.append(f"{_ambiguous(name, sample)}, so they are read as categories; {_format_remedy(formats)}")
    elif 2 * (numbers.total() + _matching(_WITH_UNIT, sample).total()) > sample.total():
        odd = next((text for text in sample if text not in numbers or _CODE.fullmatch(text)), None)
        cause = f"it mixes {' and '.join(currencies)}" if len(currencies) > 1 else "they are in quotes"
        notes.append(
            f"column {name!r} looks numeric, but is read as categories because "
            f"{cause if odd is None else f'it holds {odd!r:.40}'}; name it in --numeric or --categorical"
        )
    return TEXT


def doubtful_points(sample: Sample) -> str | None:
    """A value such as 1.234, if the column could as well hold whole numbers with thousands points."""
    pointed = [text for text in sample if "." in text]
    grouped = all(spellings.is_number(text, ",") for text in pointed)
    small = any(len(text) == 3 and text.isdecimal() for text in sample)
    return pointed[0] if len(pointed) >= _FEWEST_GROUPED and grouped and small else None


def time_kind(name: str, sample: Sample) -> str:
    """The kind of a column that is known to hold times."""
    if 2 * _numbers_in(sample).total() > sample.total():
        return NUMBER
    formats = _date_formats(sample, by_majority=True)
    remedy = 'give a --date-format such as "%d/%m/%Y", or write them as 2024-01-31 09:30'
    if not formats:
        first = next(iter(sample))
        raise InputError(f"column {name!r} holds {first!r:.60}, which is no known form of time; {remedy}")
    require(len(formats) == 1, f"{_ambiguous(name, sample)}; {_format_remedy(formats)}")
    return f"{TIME}:{formats[0]}"


def _prevails(fitting: Sample, sample: Sample) -> bool:
    """Whether the other values are slips in such a column, and not a sign of codes or words."""
    others = sample - fitting
    rare = others.total() <= max(sample.total() / 20, min(3, fitting.total() / 3))
    markers = len(others) <= 2 and len(fitting) >= 20  # such as "unknown", however often
    return markers or (rare and len(others) <= len(fitting))


def _matching(pattern: re.Pattern[str], sample: Sample) -> Sample:
    return Counter(
        {text: count for text, count in sample.items() if len(text) < 400 and pattern.fullmatch(text)}
    )


def _numbers_in(sample: Sample) -> Sample:
    numbers = _matching(_NUMBER_LIKE, sample)
    for text in [text for text in numbers if not text.replace(".", "", 1).isdecimal()]:
        if not (spellings.is_number(text, ".") or (spellings.is_number(text, ",") and "," in text)):
            del numbers[text]
    return numbers


def _date_formats(sample: Sample, by_majority: bool = False) -> list[str]:
    """The formats that fit best, if any fits; "" is ISO 8601."""
    dates = _matching(_DATE_LIKE, sample)
    if 2 * dates.total() < sample.total():
        return []
    fits = {}
    for form in ("", *spellings.DATE_FORMATS):
        if any(spellings.is_time(text, form) for text in list(dates)[:5]):
            fitting = Counter({text: count for text, count in dates.items() if spellings.is_time(text, form)})
            if _prevails(fitting, sample) or (by_majority and 2 * fitting.total() >= sample.total()):
                if not form:
                    return [""]
                fits[form] = len(fitting)
    best = [form for form in fits if fits[form] == max(fits.values())]
    return best[:1] if best and "%m" not in best[0] else best  # "May" is both a short name and a full one


def _ambiguous(name: str, sample: Sample) -> str:
    return f"the dates in column {name!r}, such as {next(iter(sample))!r}, could be day-first or month-first"


def _format_remedy(formats: list[str]) -> str:
    return "give --date-format " + " or ".join(formats)
