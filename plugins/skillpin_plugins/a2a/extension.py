"""What skillpin adds to A2A: contracts and calls in the card, and the chain of callers in a message."""

import hashlib
import re
import socket
from pathlib import Path
from typing import Any, NotRequired, TypedDict

URI = "urn:skillpin:a2a:1"
CHAIN = f"{URI}/chain"
MAX_CHAIN_LENGTH = 16
OLD_CARD_PATH = "/.well-known/agent.json"  # Before A2A 0.3.


class Contract(TypedDict):
    """What the card says of one skill, beyond what A2A does. A flow has no `version`."""

    version: NotRequired[str]
    description: NotRequired[str]
    inputs: dict[str, Any]
    outputs: dict[str, Any]


class DeclaredCall(TypedDict):
    """What the card says of a call that one of its skills can make.

    Attributes:
        agent: The other agent's name in skillpin.yaml.
        host: Its host and port, or None if they are secret. The rest of its address may hold a key.
        skill: The id of its skill.
        is_certain: Whether every run makes the call, unless it fails before.
    """

    agent: str
    host: str | None
    skill: str
    is_certain: bool


def identity(root: Path) -> str:
    """Return a project's name in a chain. It outlasts a restart, and of the path shows only the folder's name."""
    place = f"{socket.gethostname()}:{root}".encode(errors="replace")
    name = re.sub(r"[^\w.-]+", "-", root.name)[:64]
    return f"{name}#{hashlib.sha256(place).hexdigest()[:8]}"
