"""Picks those of a remote's settings that decide its results, and leaves out its credentials.

A key that is rotated must not void the cache, and not even its hash belongs in the journal.
"""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from skillpin_plugins.sdk.remote.settings import Json

_CREDENTIAL_NAME = r"[\w.-]*(?:auth|cookie|credential|key|pass|pwd|secret|session|sig|token)[\w.-]*"
_CREDENTIAL = re.compile(_CREDENTIAL_NAME, re.IGNORECASE)
_CREDENTIAL_FLAG = re.compile(rf"(?<!\S)(--?{_CREDENTIAL_NAME})[= ]\S+", re.IGNORECASE)
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^\s/?#]*@")


def deciding_settings(settings: Mapping[str, Any]) -> Json:
    """Return where a remote is, and what it is told beside the inputs. Timeouts, retries and rates decide nothing."""
    address, _, query = settings.get("url", "").partition("#")[0].partition("?")
    command = settings.get("command", "")
    command_line = command if isinstance(command, str) else " ".join(map(str, command))
    return {
        "url": _without_passwords(address.rstrip("/")),
        "query": _without_credentials(dict(parse_qsl(query))),
        "headers": _without_credentials(settings.get("headers") or {}),
        "command": _CREDENTIAL_FLAG.sub(r"\1", _without_passwords(command_line)),
        "env": _without_credentials(settings.get("env") or {}),
        "cwd": settings.get("cwd"),
    }


def _without_credentials(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: _without_passwords(str(value)) for name, value in values.items() if not _CREDENTIAL.search(name)}


def _without_passwords(text: str) -> str:
    return _USER_AND_PASSWORD.sub("", text)
