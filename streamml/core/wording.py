"""How numbers and score names are shown to people, in the terminal and in reports alike."""

import math

_ABBREVIATIONS = {"roc", "pr", "auc", "rmse", "mae"}


def figure(value: object) -> str:
    """A table cell: thousands separated, four decimals where they say something, "-" for undefined."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal or page."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def heading(key: str) -> str:
    """A JSON key such as `roc_auc` as a heading."""
    return " ".join(word.upper() if word in _ABBREVIATIONS else word for word in key.split("_"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
