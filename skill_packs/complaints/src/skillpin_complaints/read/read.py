"""Turns a saved email into the text that its reader would see."""

import codecs
import email
import email.policy
import re
from email.errors import HeaderParseError
from email.message import MIMEPart
from email.utils import parseaddr
from pathlib import Path
from typing import TypedDict

from skillpin import SkillError

from .charsets import decode, decode_subject
from .markup import text_of

_MOST_BYTES = 50_000_000
_MOST_CHARACTERS = 20_000
_MAIL_HEADERS = ("MIME-Version", "Content-Type", "Message-ID", "Received")
# Python leaves a body undecoded after these, although RFC 2045 allows the spaces.
_PADDED = re.compile(rb"(?im)(=|^content-transfer-encoding: *[\w-]+)[ \t]+$")
# Mail programs forgive a boundary that lacks its quotes, and Python cuts it short at "=".
_UNQUOTED = re.compile(rb'(?im)^(content-type: *multipart/(?:.*\n[ \t]){0,5}?.*?boundary=)([^"\s;]+)')


class Email(TypedDict):
    sender: str | None
    text: str
    attachments: list[str]


def read(path: str) -> Email:
    """Return the sender, the text and the names of the attachments of the email in a file."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except FileNotFoundError:
        raise SkillError(f"there is no file {path} (looked from {Path.cwd()})", "NOT_FOUND", retry=False) from None
    except OSError as error:
        raise SkillError(f"cannot read {path}: {error.strerror}", "FILE_ERROR", retry=False) from None
    if len(content) > _MOST_BYTES:
        raise _bad(path, f"is over {_MOST_BYTES // 10**6} MB. Save it without its attachments")
    try:
        mail = _parsed(content.removeprefix(codecs.BOM_UTF8).lstrip(), path.lower().endswith(".eml"))
    except (UnicodeError, LookupError, HeaderParseError, RecursionError) as error:
        raise _bad(path, f"cannot be read as text ({error}). Save it as .eml, or as UTF-8 text") from None
    lines = "\n".join(" ".join(line.split()) for line in mail["text"].splitlines())
    text = re.sub(r"\n{3,}", "\n\n", lines).strip()
    if not text or "\0" in text:
        raise _bad(path, "holds no text, or is not text. Save it as .eml, or as UTF-8 text")
    if len(text) > _MOST_CHARACTERS:
        raise _bad(path, f"has {len(text):,} characters, over {_MOST_CHARACTERS:,}. Save the complaint alone as text")
    return {**mail, "text": text}


def _bad(path: str, cause: str) -> SkillError:
    return SkillError(f"{path} {cause}.", "BAD_EMAIL", retry=False)


def _parsed(content: bytes, is_eml: bool) -> Email:
    lines = _PADDED.sub(rb"\1", b"\n".join(content.splitlines()))
    lines = _UNQUOTED.sub(rb'\1"\2"', lines)
    message = email.message_from_bytes(lines, policy=email.policy.default)
    # Plain text may start with what looks like a header, such as "Order: A-1042".
    if not (any(name in message for name in _MAIL_HEADERS) or (is_eml and "From" in message)):
        return {"sender": None, "text": content.decode(), "attachments": []}
    unread: list[str] = []
    text = f"{_subject(message)}\n\n{_body(message, unread)}"
    return {"sender": parseaddr(message.get("From", ""))[1] or None, "text": text, "attachments": unread}


def _subject(message: MIMEPart) -> str:
    """Return the subject. The message's own would have U+FFFD for whatever it cannot decode."""
    raw = next((value for name, value in message.raw_items() if name.lower() == "subject"), "")
    body_label = next(filter(None, message.get_charsets()), None)
    return decode_subject(raw.encode("ascii", "surrogateescape"), body_label)


def _body(part: MIMEPart, unread: list[str]) -> str:
    """Return all the text of a part. `get_body` would stop at a picture in the middle of a message."""
    kind = part.get_content_type()
    if kind == "multipart/alternative" and part.is_multipart():  # The last form is the one that mail programs show.
        return next(filter(str.strip, (_body(form, unread) for form in reversed(list(part.iter_parts())))), "")
    if part.get_content_maintype() == "multipart":
        if not part.is_multipart():
            raise LookupError("its MIME parts are missing")
        return "\n\n".join(_body(each, unread) for each in part.iter_parts())
    content = part.get_payload(decode=True)
    if part.is_attachment() or kind not in ("text/plain", "text/html") or not isinstance(content, bytes):
        unread.append(part.get_filename() or kind)
        return ""
    text = decode(content, part.get_content_charset())
    if str(part.get_param("format")).lower() == "flowed":
        text = re.sub(r" \r?\n", "" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
    return text_of(text) if kind == "text/html" else text
