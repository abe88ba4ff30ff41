"""Streams the body of a reply into a file."""

from __future__ import annotations

import asyncio
import mimetypes
import re
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import httpx2

_CHUNK_BYTES = 2**20
_MAX_NAME_LENGTH = 255
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]{1,127}/[\w!#$&^.+-]{1,127}", re.ASCII)


async def download(response: httpx2.Response, stem: str, size: int) -> skillpin.File:
    """Return a reply's body as a file. `stem` names it if the reply does not, and `size` is what it announced."""
    media_type = _media_type(response.headers.get("Content-Type", ""))
    name = _stated_name(response.headers.get("Content-Disposition", "")) or _made_name(response.url, stem, media_type)
    try:
        with skillpin.File.writer(name=name, media_type=media_type, size=size) as writer:
            async for chunk in response.aiter_bytes(_CHUNK_BYTES):
                await asyncio.to_thread(writer.write, chunk)
    except OSError as error:
        message = f'cannot write the file "{name}": {error.strerror}'
        raise skillpin.SkillError(message, "file-store", retry=False) from None
    return writer.file


def _parameters(header: str) -> list[tuple[str, str]]:
    """Return the parameters of a header, decoded. Those with an encoding of their own, as in `filename*`, come last."""
    message = Message()
    message["Header"] = header
    try:
        found = sorted(message.get_params([], "Header"), key=lambda parameter: isinstance(parameter[1], tuple))
        return [(key.lower(), collapse_rfc2231_value(value)) for key, value in found]
    except (TypeError, ValueError):  # What the library raises for some headers that make no sense.
        return []


def _media_type(header: str) -> str | None:
    """Return the media type of a Content-Type, with its charset unless that is UTF-8. None if it has none."""
    media_type = header.partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        return None
    charset = dict(_parameters(header)).get("charset", "utf-8").lower()
    is_other_charset = charset != "utf-8" and re.fullmatch(r"[a-z0-9_-]{1,40}", charset)
    return f"{media_type}; charset={charset}" if is_other_charset else media_type


def _stated_name(header: str) -> str:
    return _last_part(dict(_parameters(header)).get("filename", ""))


def _made_name(url: httpx2.URL, stem: str, media_type: str | None) -> str:
    """Return the end of the URL's path if that looks like a file's name, and otherwise the stem with a suffix."""
    last = _last_part(url.path)
    if re.search(r".\.[A-Za-z][A-Za-z0-9]{0,7}$", last):
        return last
    return stem + (mimetypes.guess_extension((media_type or "").partition(";")[0]) or "")


def _last_part(path: str) -> str:
    """Return a name without folders and control characters. Of a long one the end is kept, which has its suffix."""
    name = re.sub("[\x00-\x1f\x7f]", "", re.split(r"[/\\]", path)[-1]).strip()
    return name[-_MAX_NAME_LENGTH:] if name.strip(".") else ""
