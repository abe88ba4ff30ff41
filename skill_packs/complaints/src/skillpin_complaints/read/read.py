"""Turns a saved email into the text that its reader would see."""

import codecs
import email
import email.policy
import re
from email.message import MIMEPart
from email.utils import parseaddr
from pathlib import Path
from typing import TypedDict

from skillpin import SkillError

from .markup import text_of

_MOST_BYTES = 50_000_000
_MOST_CHARACTERS = 20_000
_MAIL_HEADERS = ("MIME-Version", "Content-Type", "Message-ID", "Received")
# Mail programs write these labels over text in the wider character set.
_WIDER = {"us-ascii": "utf-8", "iso-8859-1": "cp1252", "gb2312": "gb18030", "ks_c_5601-1987": "cp949"}
# Python leaves a body undecoded after these, although RFC 2045 allows the spaces.
_PADDED = re.compile(rb"(?im)(=|^content-transfer-encoding: *[\w-]+)[ \t]+$")


class Email(TypedDict):
    sender: str | None
    text: str
    attachments: list[str]


def read(path: str) -> Email:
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
    except (UnicodeError, LookupError, RecursionError) as error:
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
    message = email.message_from_bytes(lines, policy=email.policy.default)
    # Plain text may start with what looks like a header, such as "Order: A-1042".
    if not (any(name in message for name in _MAIL_HEADERS) or (is_eml and "From" in message)):
        return {"sender": None, "text": content.decode(), "attachments": []}
    unread: list[str] = []
    text = f"{message.get('Subject', '')}\n\n{_body(message, unread)}"
    return {"sender": parseaddr(message.get("From", ""))[1] or None, "text": text, "attachments": unread}


def _body(part: MIMEPart, unread: list[str]) -> str:
    """Not `get_body`, which stops at the first text, while a picture in the middle of a message splits that in two."""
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
    charset = part.get_content_charset("utf-8")
    text = content.decode(_WIDER.get(charset, charset))
    if str(part.get_param("format")).lower() == "flowed":
        text = re.sub(r" \r?\n", "" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
    return text_of(text) if kind == "text/html" else text
