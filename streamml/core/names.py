"""How column names are compared: without regard to letter case, surrounding spaces or Unicode form."""

import difflib
import unicodedata
from collections.abc import Iterable

from streamml.core.errors import InputError


def canonical(name: object) -> str:
    """The one spelling under which a column is known."""
    return unicodedata.normalize("NFC", str(name).strip().casefold())


def find_column(wanted: str, names: Iterable[str], role: str) -> str:
    """Return the name in `names` that means `wanted`, or raise with a suggestion."""
    spellings = {canonical(name): name for name in names}
    if canonical(wanted) in spellings:
        return spellings[canonical(wanted)]
    if close := difflib.get_close_matches(canonical(wanted), spellings, n=1):
        hint = f"did you mean {spellings[close[0]]!r}?"
    else:
        shown = [repr(name[:40]) for name in list(spellings.values())[:12]]
        hint = f"the columns are {', '.join(shown)}{', ...' if len(spellings) > len(shown) else ''}"
    raise InputError(f"there is no column {wanted!r} for {role}; {hint}")
