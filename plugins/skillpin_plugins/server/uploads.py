"""The files that callers have uploaded. Each has a link, which works only for whoever made the upload."""

import asyncio
import base64
import hashlib
import json
import secrets
from typing import Protocol

import skillpin
from skillpin_plugins.server.access import current_user

UPLOAD_SECONDS = 3600

_PREFIX = "skillpin://uploads/"


class Uploads(Protocol):
    """Where a server keeps its uploads."""

    async def add(self, file: skillpin.File, key: str | None) -> str:
        """Keep a file, and return its link. That is the same for the same file and `key`. Raises `SkillError`."""

    def find(self, link: str) -> skillpin.File | None:
        """Return the file of a link, if the current user has uploaded it. This may block, and raise `SkillError`."""


class OwnUploads:
    """Keeps each upload for `UPLOAD_SECONDS`, on this server alone."""

    def __init__(self) -> None:
        self._files: dict[str, skillpin.File] = {}  # Dropping one frees its place on the disk.

    async def add(self, file: skillpin.File, key: str | None) -> str:
        """Keep a file, and return its link."""
        link = _new_link(file, key)
        user_key = _user_key(link)
        self._files[user_key] = file
        asyncio.get_running_loop().call_later(UPLOAD_SECONDS, self._drop, user_key, file)
        return link

    def find(self, link: str) -> skillpin.File | None:
        """Return the file of a link."""
        return self._files.get(_user_key(link))

    def _drop(self, user_key: str, file: skillpin.File) -> None:
        if self._files.get(user_key) is file:
            del self._files[user_key]


class StoredUploads:
    """Keeps uploads in the file store, where every replica finds them. A link ends with the JSON of its file."""

    def __init__(self, files: skillpin.Files) -> None:
        self._files = files

    async def add(self, file: skillpin.File, key: str | None) -> str:
        """Store a file, and return its link."""
        link = f"{_new_link(file, key)}/{base64.urlsafe_b64encode(json.dumps(file).encode()).decode()}"
        await asyncio.to_thread(self._files.add, file, key=_user_key(link))
        return link

    def find(self, link: str) -> skillpin.File | None:
        """Return the file of a link. The store has a key for it only if no part of the link was changed."""
        if not link.startswith(_PREFIX):
            return None
        try:
            reference = json.loads(base64.urlsafe_b64decode(link.rpartition("/")[2]))
            return self._files.get(reference, key=_user_key(link))
        except (ValueError, RecursionError):
            return None
        except skillpin.SkillError as error:
            if error.code not in ("bad-input", "missing-file"):
                raise
            return None


def _new_link(file: skillpin.File, key: str | None) -> str:
    return _PREFIX + _hash([key or secrets.token_hex(16), file])[:32]


def _user_key(link: str) -> str:
    """Return what stands for a link in the hands of the current user."""
    return _hash([current_user().name, link])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
