"""The frame of a page, and its plain parts. Every `str` is escaped; only `Html` passes as it is."""

import html
import math
import os
from collections.abc import Iterable, Sequence

from streamml.core.files import replacing
from streamml.core.wording import figure, printable

# The page has no scripts and loads nothing, and says so: a slip in escaping could still run nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; margin: 0 auto;
  max-width: 1080px; padding: 24px 20px 48px; overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 0 }
h2 { font-size: 17px; margin: 28px 0 8px; padding-top: 14px; border-top: 1px solid #dde2e8 }
p { margin: 6px 0; color: #505b6a }
p.warning { color: #5c3a00; background: #fff4dc; border-left: 4px solid #e69f00; padding: 6px 10px }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
caption, figcaption { text-align: left; font-weight: 600; padding: 4px 0 }
th, td { padding: 3px 18px 3px 0; text-align: left; vertical-align: top; unicode-bidi: isolate;
  min-width: 3em }
th { color: #505b6a; font-weight: 600; border-bottom: 1px solid #dde2e8; white-space: nowrap }
.number { text-align: right; white-space: nowrap }
td.bar { width: 120px; vertical-align: middle }
td.bar div { height: 9px; background: #0072b2; border-radius: 2px }
.row { display: grid; gap: 8px 24px; grid-template-columns: repeat(auto-fit, minmax(min(100%, 300px), 1fr)) }
.row:has(table) { grid-template-columns: repeat(auto-fit, minmax(min(100%, 460px), 1fr)) }
figure { margin: 0 }
figure svg { width: 100%; height: auto; display: block }
.legend span { margin-right: 18px; display: inline-block }
.legend i { display: inline-block; width: 18px; height: 4px; margin: 0 6px 3px 0 }
"""


class Html(str):
    """Markup that is safe as it stands."""


def join(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escape(part) for part in parts))


def page(title: str, subtitle: str, sections: Iterable[Html], refresh: int | None = None) -> str:
    """A whole document. With `refresh`, the browser loads it again after so many seconds."""
    reload = "" if refresh is None else f'<meta http-equiv="refresh" content="{int(refresh)}">'
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{reload}'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{join(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{join(title)}</h1>{paragraph(subtitle)}\n{join(*sections)}</body></html>\n"
    )


def write_page(document: str, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        file.write(document.encode())


def section(title: str, *parts: object) -> Html:
    return Html(f"<section><h2>{join(title)}</h2>{join(*parts)}</section>\n")


def paragraph(text: str) -> Html:
    return Html(f"<p>{join(text)}</p>")


def warning(text: str) -> Html:
    return Html(f'<p class="warning">{join(text)}</p>')


def side_by_side(*parts: Html) -> Html:
    return Html(f'<div class="row">{join(*parts)}</div>')


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], bars: int | None = None, caption: str = ""
) -> Html:
    """Numbers go to the right. `bars` is the place of a column whose sizes are also drawn."""
    rows = list(rows)
    numeric = [any(isinstance(row[at], int | float) for row in rows) for at in range(len(header))]
    sizes = [0.0 if bars is None else _size(row[bars]) for row in rows]
    largest = max(sizes, default=0) or 1

    def cells(tag: str, values: Sequence[object]) -> str:
        opening = [f'<{tag} class="number">' if right else f"<{tag}>" for right in numeric]
        return "".join(f"{start}{join(figure(v))}</{tag}>" for start, v in zip(opening, values, strict=True))

    bar = "" if bars is None else '<td class="bar"><div style="width:{:.1%}"></div></td>'
    body = "".join(
        f"<tr>{cells('td', row)}{bar.format(size / largest)}</tr>"
        for row, size in zip(rows, sizes, strict=True)
    )
    title = f"<caption>{join(caption)}</caption>" if caption else ""
    head = cells("th", header) + ("" if bars is None else "<th></th>")
    return Html(f'<div class="scroll"><table>{title}<tr>{head}</tr>{body}</table></div>')


def _size(value: object) -> float:
    return abs(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0


def _escape(value: object) -> str:
    return html.escape(printable(value))
