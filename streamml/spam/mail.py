"""From a raw message to the text that the filter reads. Any bytes give a result."""

import codecs
import email
import email.errors
import email.header
import email.message
import email.parser
import email.policy
import functools
import re
from typing import Any, NamedTuple, TypeVar, cast

import fast_mail_parser
import webencodings

from streamml.spam.markup import visible_text

# Whatever is longer than its limit is read from both ends, so padding on one side hides nothing.
MAX_MESSAGE = 2 << 20
MAX_BROKEN_MESSAGE = 256 << 10
MAX_BROKEN_NESTING = 32
MAX_PARTS = 200
MAX_HTML = 512 << 10
MAX_TEXT = 256 << 10
MAX_HEADER = 600
MAX_REPEATS = 3  # of one header
_MAX_SEARCH = 1 << 28

# Only these are read: no list of other filters' verdict headers could be complete.
HEADERS = frozenset(
    {"subject", "from", "message-id", "date", "to", "cc", "reply-to", "sender", "return-path", "received"}
    | {"content-type", "content-transfer-encoding", "content-disposition", "mime-version", "organization"}
    | {"in-reply-to", "references", "precedence", "importance", "errors-to", "delivered-to", "user-agent"}
    | {"list-id", "list-unsubscribe", "list-post", "x-mailer", "x-mimeole", "x-priority", "x-msmail-priority"}
    | {"x-originating-ip", "x-sender"}
)
_IDENTITY = ("subject", "from", "message-id", "date")  # the same in every copy, however it was delivered
_SUBJECT_TAG = re.compile(
    r"[\[({*<]{1,8} ?(?:(?:possible|probable|suspected|likely) )?(?:spam|junk|bulk)\b"
    r"[ ?:=\d./()%-]{0,20}[\])}*>]{1,8}:? ?",
    re.IGNORECASE,
)
_CHARSET = re.compile(r"charset\s{0,9}=[\s\"']{0,9}([\w.:-]{1,40})", re.IGNORECASE)
_BLANKS = re.compile(r"\s\s+")
S = TypeVar("S", str, bytes, list[Any])


class Document(NamedTuple):
    """A message as text. Bytes that are not UTF-8 and have no declared charset become lone surrogates."""

    headers: str  # a line `name: value` each
    body: str
    identity: str = ""  # tells apart messages whose bodies are equal


class _Part(NamedTuple):
    """What is read of `fast_mail_parser`'s parts, for those that it refuses."""

    content_type: str
    headers: dict[str, list[str]]
    filename: str
    content: bytes | None
    children: list["_Part"]


def read_text(text: str | bytes) -> Document:
    """A text without headers, such as an SMS."""
    return Document("", _shortened(text if isinstance(text, str) else _decode(text, ""), MAX_TEXT))


def read_message(raw: bytes) -> Document:
    """Decode a message's headers, its text and HTML parts, and the names of its attachments.

    >>> read_message(b"Subject: =?utf-8?q?caf=C3=A9?=\\nX-Spam-Flag: YES\\n\\nhello").headers
    'subject: café'
    """
    raw = both_ends(raw, MAX_MESSAGE).removeprefix(codecs.BOM_UTF8)
    if b"\n" not in raw:
        raw = raw.replace(b"\r", b"\n")
    # The fast parser may search the rest of a header once for each encoded word in it.
    if len(raw) ** 2 < 2 * _MAX_SEARCH or len(raw) * raw.count(b"=?") < _MAX_SEARCH:
        try:
            return _document(fast_mail_parser.parse_email_tree(raw, mode="lazy"))
        except fast_mail_parser.ParseError:
            pass
    return _document(_parse_broken(both_ends(raw, MAX_BROKEN_MESSAGE)))


def both_ends(whole: S, limit: int) -> S:
    return whole if len(whole) <= limit else whole[: limit // 2] + whole[-(limit // 2) :]


def _shortened(text: str, limit: int) -> str:
    """Blank space goes first, since a reader does not see it as padding."""
    if len(text) > limit:
        text = _BLANKS.sub(" ", both_ends(text, MAX_MESSAGE))
    return both_ends(text, limit)


def _document(root: Any) -> Document:
    # The last Received lines are the nearest to the sender; the first describe the reader's own site.
    given = {
        name: (values[0] if len(values) == 1 else " ".join(values[-MAX_REPEATS:]))[-MAX_HEADER:]
        for spelling, values in root.headers.items()
        if (name := spelling.lower()) in HEADERS
    }
    if subject := given.get("subject", ""):
        subject = given["subject"] = _SUBJECT_TAG.sub("", subject)
    lines = list(map(": ".join, given.items()))
    texts = [subject if given else _opening(root)]
    pages: list[str] = []
    for part in _leaves(root):
        kind = part.content_type
        if part.filename:
            lines.append(f"attachment: {both_ends(part.filename, 80)} {kind[:60]}")
        elif part is not root:
            lines.append(f"part: {kind[:60]}")
        if kind.startswith(("text", "message/")) or "/" not in kind:
            charset = _CHARSET.search(_content_type(part))
            text = _decode(part.content or b"", charset[1] if charset else "")
            (pages if kind == "text/html" else texts).append(text)
    # The pages share the limit in proportion, so that each is read whole if all of them fit.
    if total := sum(map(len, pages)):
        texts += [visible_text(_shortened(page, 2 + MAX_HTML * len(page) // total)) for page in pages]
    identity = "".join("".join([given.get(name, "") for name in _IDENTITY]).split())
    return Document("\n".join(lines), _shortened("\n".join(texts), MAX_TEXT), identity)


def _opening(root: Any) -> str:
    """Without a known header it is plain text, whose first lines may look like headers: "URGENT: call"."""
    lines = ((name, value) for name, values in root.headers.items() for value in values)
    return "\n".join(f"{name}: {value}" for name, value in lines if not name.lower().startswith("x-"))


def _leaves(root: Any) -> list[Any]:
    leaves, stack = [], [root]
    while stack:
        part = stack.pop()
        if children := part.children:
            stack += reversed(both_ends(children, MAX_PARTS))
        elif part.content_type.startswith("multipart/"):
            raise fast_mail_parser.MimeStructureError("a boundary is missing, and its text would be lost")
        else:
            leaves.append(part)
    return both_ends(leaves, MAX_PARTS)


def _content_type(part: Any) -> str:
    headers = part.headers
    if "Content-Type" in headers:
        return str(headers["Content-Type"][0])
    return next((values[0] for name, values in headers.items() if name.lower() == "content-type"), "")


def _decode(content: bytes, charset: str) -> str:
    codec = _codec(charset)
    return content.decode(errors="surrogateescape") if codec is None else codec.decode(content, "replace")[0]


@functools.lru_cache(256)
def _codec(charset: str) -> codecs.CodecInfo | None:
    """The codec that mail readers use for a label: GBK for gb2312, say. None where it says nothing useful."""
    encoding = webencodings.lookup(charset)
    plain = encoding is None or encoding.name == "replacement" or "ascii" in charset.lower()
    return None if plain else encoding.codec_info


class _ShortHeaders(email.policy.Compat32):
    """Reading a header's parameters takes time that grows with the square of its length."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        return name, both_ends(value, 4 * MAX_HEADER)


def _parse_broken(raw: bytes) -> _Part:
    """The standard library's parser is slower, and forgives bad base64, headers and boundaries."""
    lowered = raw.lower()
    nesting = lowered.count(b"multipart/") + lowered.count(b"message/")
    if nesting <= MAX_BROKEN_NESTING and raw.count(b"\n--") <= 10 * MAX_PARTS:
        return _convert(email.message_from_bytes(raw, policy=_ShortHeaders()))
    # Its time grows with nesting and parts, so here it reads only the headers; the rest is plain text.
    return _convert(email.parser.BytesHeaderParser(policy=_ShortHeaders()).parsebytes(raw))


def _convert(message: email.message.Message) -> _Part:
    headers: dict[str, list[str]] = {}
    is_plain = len(message) <= MAX_PARTS and HEADERS.isdisjoint(map(str.lower, message))
    for name, value in message.items():
        if name.lower() in HEADERS or is_plain:
            headers.setdefault(name, []).append(_decode_header(value))
    kind, payload = message.get_content_type(), message.get_payload()
    if isinstance(payload, list):
        return _Part(kind, headers, "", None, list(map(_convert, cast(Any, payload))))
    kind = "text/plain" if kind.startswith(("multipart/", "message/")) else kind
    content = message.get_payload(decode=True)
    return _Part(
        kind, headers, _decode_header(_filename(message)), content if isinstance(content, bytes) else b"", []
    )


def _filename(message: email.message.Message) -> str:
    try:
        return message.get_filename("")
    except (ValueError, TypeError):  # it decodes with whatever codec the message names
        return ""


def _decode_header(value: Any) -> str:
    try:
        words = email.header.decode_header(value)
    except (email.errors.MessageError, ValueError):
        return str(value)
    return "".join(word if isinstance(word, str) else _decode(word, charset or "") for word, charset in words)
