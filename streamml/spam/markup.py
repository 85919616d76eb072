"""The words and links of an HTML part."""

from turbohtml import TokenType, tokenize

# Every other tag, invented ones too, can sit inside a word without showing.
_BREAKS = frozenset(
    {"address", "article", "blockquote", "body", "br", "center", "dd", "div", "dt", "footer", "form"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "option", "p", "pre", "section"}
    | {"table", "td", "th", "title", "tr"}
)
_LINKS = {"a": "href", "area": "href", "form": "action", "iframe": "src", "img": "src"}
_CODE = frozenset({"script", "style"})
MAX_LINK = 100  # characters; the rest is a tracking code or an inline image


def visible_text(html: str) -> str:
    """The text with entities resolved, and each link's address after the block that holds it.

    Tokens take linear time, which building a tree of badly nested tags does not.

    >>> visible_text('<a href="http://x.test">Vi<!-- -->a<b>gra</b></a><br>&pound;5').split()
    ['Viagra', 'http://x.test', '£5']
    """
    pieces: list[str] = []
    links, in_code = "", False
    text, start = TokenType.TEXT, TokenType.START_TAG
    for token in tokenize(html):
        tag = token.tag
        if tag is None:
            if token.type is text and not in_code:
                pieces.append(token.data or "")
        elif tag in _BREAKS:
            pieces.append(f"{links}\n" if links else "\n")
            links = ""
        elif tag in _LINKS:
            if token.type is start:
                links += f" {(token.attr(_LINKS[tag]) or '')[:MAX_LINK]} {token.attr('alt') or ''}"
        elif tag in _CODE:
            in_code = token.type is start
    return "".join(pieces) + links
