"""Names of tools, as the strictest clients and model providers accept them."""

import hashlib
import re

_LONGEST = 64


def tool_name(*parts: str, owner: str = "") -> str:
    """`pack__skill`. A name that could stand for other parts too ends in a hash, so no other name decides it.

    `owner` tells apart things whose parts are the same.
    """
    name = "__".join(parts)
    is_plain = all(re.fullmatch(r"[a-zA-Z0-9-]+(_[a-zA-Z0-9-]+)*", part) for part in parts)
    if is_plain and len(name) <= _LONGEST and not owner:
        return name
    hashed = hashlib.sha256("/".join([*parts, owner]).encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^a-zA-Z0-9_-]+', '_', name)[: _LONGEST - 11]}___{hashed}"
