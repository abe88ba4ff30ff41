"""Names of tools, as the strictest clients and model providers accept them."""

import hashlib
import re

_MAX_LENGTH = 64
_PLAIN_PART = re.compile(r"[a-zA-Z0-9-]+(_[a-zA-Z0-9-]+)*")


def tool_name(*parts: str, owner: str = "") -> str:
    """Join parts to a tool's name, such as `pack__skill`.

    A name that could also stand for other parts ends in a hash. So names are unique, and yet none depends on which
    other tools exist. `owner` tells apart things whose parts are the same.
    """
    name = "__".join(parts)
    if all(map(_PLAIN_PART.fullmatch, parts)) and len(name) <= _MAX_LENGTH and not owner:
        return name
    suffix = "___" + hashlib.sha256("/".join([*parts, owner]).encode(errors="replace")).hexdigest()[:8]
    readable = re.sub(r"[^a-zA-Z0-9_-]+", "_", name)
    return readable[: _MAX_LENGTH - len(suffix)] + suffix
