"""Removing mail headers, quoted replies, signatures and markup from texts."""

import email
import email.policy
import html
import re
from collections.abc import Iterable
from html.parser import HTMLParser
from typing import Any

import pyarrow as pa

from ..errors import InputError
from .splitting import in_python

#: The parts that fixed rules find. The last part, repeats, is learnt from each corpus.
RULED = ("headers", "quotes", "markup")
PARTS = (*RULED, "repeats")
#: The command's default. It is known by identity, and is no error for an input of numbers.
REPEATS_IF_TEXT = frozenset({"repeats"})

_FIELD = (
    r"(?:From|To|Cc|Bcc|Date|Sent|Subject|Reply-To|Message-ID|Received|Return-Path|Delivered-To"
    r"|MIME-Version|Content-Type|Newsgroups|Organization|Path|Xref|Lines|X-[\w-]+)"
)
_KNOWN_FIELD = re.compile(rf"(?im)^{_FIELD}:")
#: Lines of "Name: value", and their continuations.
_MORE_FIELDS = r"(?:\n(?:[a-z][\w.-]*:(?!//)|[ \t]+\S).*)*"
_HEADER = re.compile(rf"(?im)^{_FIELD}:.*{_MORE_FIELDS}")
#: At the very start of a text, any field may come first.
_TOP_HEADER = re.compile(rf"(?i)(?:From \S+@.*\n)?[a-z][\w.-]*:.*{_MORE_FIELDS}")
_SUBJECT = re.compile(r"(?im)^Subject:(.*(?:\n[ \t].*)*)")
_REPLY_MARKS = re.compile(r"(?i)^(?:\s*(?:re|fwd?|aw|wg|sv|tr)(?:\[\d+\])?\s?:)+")
_MIME = re.compile(r"(?im)^Content-(?:Type: *multipart|Transfer-Encoding: *(?:base64|quoted))")

#: What begins a signature, or an earlier message that is quoted with no marks.
_END_OF_MESSAGE = re.compile(
    r"""(?imx) ^(?: --[ ]$ | --(?=(?:\n.*){1,12}\Z)
    | [ ]?-{2,20}[ ]?(?:Original[ ]Message|Ursprüngliche[ ]Nachricht|Message[ ]d.origine
        |Mensaje[ ]original|Messaggio[ ]originale)
    | (?:From|Von|De|Da)[ ]?:.*\n(?:Sent|Gesendet|Envoyé|Enviado(?:[ ]el)?|Inviato)[ ]?:
    | (?:Sent[ ]from[ ]my|Get[ ]Outlook[ ]for)[ ].{1,30}$ (?=\s*\Z)
    # A closing, then a few short lines at most, with no two plain words running.
    | (?:(?:(?:best|kind|warm|many|with)[ ])?(?:regards|wishes|thanks)|(?:yours[ ])?sincerely|cheers
        |cordialement|saludos|(?:mit[ ]freundlichen|viele|beste)[ ]grü(?:ß|ss)en?),?[ ]*
      (?=(?:\n++(?-i:(?!.*[ ][a-z]+[ ][a-z]+\b)).{1,60}+){0,8}\s*\Z) )"""
)
_QUOTED_LINE = re.compile(r"(?m)^[ \t]{0,8}(?:[|:]|[A-Z]{1,3})?>(?![\d=]).*\n?")
#: "On Monday, Ann wrote:", on one line or two.
_ATTRIBUTION = re.compile(
    r"""(?mx) ^(?:(?:On|Am|Le|El|Il|In[ ]article)[ ].{0,200}\n)?? .{0,200}
    \b(?:wrote|writes|said|says|schrieb.{0,100}|a[ ]écrit|escribió|ha[ ]scritto)[ ]?:[ \t]*\n"""
)
_DATED = re.compile(r"(?:On|Am|Le|El|Il) .*\d:\d\d")

#: Signs of HTML or XML. Without one, "a<b" and "List<int>" are plain text.
_TAG = re.compile(r"(?i)</[a-z][\w:-]*>|<(?:br|hr|p|li|html)\s?/?>|<(?:img|a|div|p) \w+=|<!--|/>")
_INLINE_TAGS = {"a", "b", "i", "u", "em", "strong", "span", "font", "mark", "sub", "sup", "wbr"}
_ENTITY = re.compile(r"&#?\w{1,32};")
#: Addresses, the targets of Markdown links, the languages of code fences, and BBCode.
_LIGHT_MARKUP = re.compile(
    r"""(?ix) (?<=\])\((?=[^\s()]{0,99}[/.\#])[^\s()]{1,2000}(?:[ ]"[^"\n]{0,200}")?\) | \b(?:https?://|www\.)[^\s<>"]+
    | ```[a-z+#]*(?=\n) | \[/?(?:b|i|u|url|img|quote|code|color|size|list)(?:=[^\]\n]{0,300})?\]"""
)


def checked_parts(strip: bool | str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the parts to strip, for True, False, "headers,quotes" or a list of parts."""
    if strip is None or isinstance(strip, bool):
        return PARTS if strip else ()
    named: Any = [each.strip() for each in strip.split(",")] if isinstance(strip, str) else strip
    named = list(named) if isinstance(named, Iterable) else [named]
    if not all(each in PARTS for each in named):
        raise InputError(f"strip must be True, or some of {', '.join(PARTS)}; not {strip!r}.")
    return tuple(part for part in PARTS if part in named)


def _is_mail(header: str) -> bool:
    """Return whether these fields are a mail's, and not those of a form or a timetable."""
    if len(_KNOWN_FIELD.findall(header)) < 2:
        return _SUBJECT.fullmatch(header) is not None
    return "@" in header or _SUBJECT.search(header) is not None


def split_header(text: str) -> tuple[str, str]:
    """Return the mail header that begins a text, which may be empty, and the rest."""
    header = _TOP_HEADER.match(text)
    return (header[0], text[header.end() :]) if header and _is_mail(header[0]) else ("", text)


def _subject(header: str) -> str:
    found = _SUBJECT.search(header)
    subject = " ".join(found[1].split()) if found else ""
    if "=?" in subject:
        subject = str(email.policy.default.header_factory("subject", subject))
    return _REPLY_MARKS.sub("", subject).strip()


def _mime_body(text: str) -> str | None:
    """Return the decoded text of a MIME message without its attachments, if it can be read."""
    try:
        message = email.message_from_string(text, policy=email.policy.default)
        body: Any = message.get_body(("plain", "html"))
        if body is None:
            return None
        if body["Content-Transfer-Encoding"] in (None, "7bit", "8bit"):
            return body.get_payload()
        return body.get_content().replace("\r\n", "\n")
    except (LookupError, ValueError, AttributeError):  # an unknown charset, or broken parts
        return None


class _TextOfHtml(HTMLParser):
    def __init__(self, hidden: set[str]) -> None:
        super().__init__()
        self.hidden, self.depth = hidden, 0
        self.pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self.depth += tag in self.hidden
        self.handle_data("" if tag in _INLINE_TAGS else "\n")

    def handle_endtag(self, tag: str) -> None:
        self.depth = max(self.depth - (tag in self.hidden), 0)
        self.handle_data("" if tag in _INLINE_TAGS or tag == "br" else "\n")

    def handle_data(self, data: str) -> None:
        if not self.depth:
            self.pieces.append(data)


def _without_markup(text: str, hide_quotes: bool) -> str:
    if _TAG.search(text):
        parser = _TextOfHtml({"script", "style", *(["blockquote"] if hide_quotes else [])})
        # The parser fails on some marked sections, and is slow on tags that never close.
        text = text.replace("<![CDATA[", "").replace("]]>", "").replace("<![", "<!")
        tags, end, rest = text.rpartition(">")
        parser.feed(tags + end + rest.replace("<", "&lt;"))
        parser.close()
        text = re.sub(r"\n\s*\n", "\n\n", "".join(parser.pieces).replace("\xa0", " "))
    else:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _LIGHT_MARKUP.sub("", text)


def without_quotes(text: str) -> str:
    """Return the writer's own words; or all of the text, if it is nothing but a quotation."""
    text, whole = text.lstrip("\n"), text
    for found in reversed(list(_ATTRIBUTION.finditer(text))[:100]):
        before, after = text[: found.start()], text[found.end() :].lstrip("\n")
        if not after or _QUOTED_LINE.match(after):
            text = before + after
        elif _DATED.match(found[0]):
            text = before
    text = _QUOTED_LINE.sub("", text)
    # Twice, for a closing may stand above a signature.
    for _ in range(2):
        if end := _END_OF_MESSAGE.search(text := text.strip(), 1):
            text = text[: end.start()]
    return text if text.strip() else whole


def _stripped(text: str, parts: tuple[str, ...]) -> str:
    top, text = split_header(whole := text.replace("\r\n", "\n").lstrip("\ufeff\n"))
    if top and "headers" in parts:
        decoded = _mime_body(whole) if _MIME.search(top) else None
        top, text = _subject(top), text if decoded is None else decoded
    if "markup" in parts:
        text = _without_markup(text, "quotes" in parts)
    if "quotes" in parts:
        text = without_quotes(text)
    if "headers" in parts:  # those of forwarded messages
        text = _HEADER.sub(
            lambda found: _subject(found[0]) if _is_mail(found[0]) else found[0], text
        )
    return f"{top}\n\n{text.strip()}".strip()


def strip_texts(texts: pa.Array, parts: tuple[str, ...]) -> pa.Array:
    """Return the texts without these parts: some of `RULED`. A mail's subject is kept."""
    if not set(parts) & set(RULED):
        return texts
    return in_python(texts, lambda run: [text and _stripped(text, parts) for text in run])
