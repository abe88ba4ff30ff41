"""Messages between a worker and its pool: JSON, each behind its length."""

import json
import struct
from typing import IO, Any

HEADER = struct.Struct("!Q")
_FOREIGN = "\0foreign"


def frame(message: dict[str, Any]) -> bytes:
    body = json.dumps(message).encode()
    return HEADER.pack(len(body)) + body


def receive(stream: IO[bytes]) -> dict[str, Any]:
    """Raises `EOFError` once the other end has gone."""
    try:
        (size,) = HEADER.unpack(stream.read(HEADER.size))
        return json.loads(stream.read(size))  # type: ignore[no-any-return]
    except (struct.error, ValueError):
        raise EOFError from None


def mark_foreign(value: object) -> dict[str, str]:
    """Stands for a value that JSON cannot hold, so that the core can say where it is as it does for any other skill."""
    return {_FOREIGN: type(value).__name__}


def restore_foreign(value: Any) -> Any:
    return json.loads(
        json.dumps(value), object_hook=lambda each: type(each[_FOREIGN], (), {})() if _FOREIGN in each else each
    )
