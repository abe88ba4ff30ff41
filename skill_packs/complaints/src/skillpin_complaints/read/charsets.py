"""Decodes the bytes of an email, by labels that are often sloppy."""

import codecs
import re
from email.header import decode_header

import webencodings

# Mail programs write these labels over text in the wider character set.
_WIDER = {"gbk": "gb18030"}
# The web's table refuses or reinterprets these, and mail does not.
_NOT_FOR_MAIL = ("replacement", "utf-16le", "utf-16be", "x-user-defined")
# Western text has its accents one or two at a time. Other scripts fill whole words with such bytes.
_NOT_WESTERN = re.compile(rb"[\x80-\x9f\xa1-\xff]{3}")


def decode(content: bytes, label: str | None) -> str:
    """Return the text. With no usable label it is UTF-8 or, as mail programs assume, Western.

    Raises:
        UnicodeError: The bytes do not fit their label, or have none and are neither of those.
    """
    if codec := _codec_of(label or ""):
        return content.decode(codec)
    try:
        return content.decode()
    except UnicodeDecodeError:
        if _NOT_WESTERN.search(content):
            raise UnicodeError("it names no known encoding, and is not UTF-8") from None
        return content.decode("cp1252")


def decode_subject(raw: bytes, body_label: str | None) -> str:
    """Return a header's text. Raw bytes in it are UTF-8, or else in the encoding of the body."""
    try:
        header = raw.decode()
    except UnicodeDecodeError:
        header = decode(raw, None if _codec_of(body_label or "") == "utf-8" else body_label)
    pieces = []
    for piece, label in decode_header(" ".join(header.split())):
        if isinstance(piece, str):
            pieces.append(piece)
        elif label:
            pieces.append(decode(piece, label.partition("*")[0]))  # A language may follow the star.
        else:
            pieces.append(piece.decode("raw-unicode-escape"))  # So decode_header gives what was not encoded.
    return "".join(pieces)


def _codec_of(label: str) -> str | None:
    """Return the name of Python's codec for a label, or None if the label tells nothing."""
    if label.lower() in ("us-ascii", "ascii"):  # It is the default of many programs, whatever the text.
        return None
    encoding = webencodings.lookup(label)
    if encoding and encoding.name not in _NOT_FOR_MAIL:
        return _WIDER.get(encoding.name, str(encoding.codec_info.name))
    try:
        return codecs.lookup(label).name
    except LookupError:
        return None
