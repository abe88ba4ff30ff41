"""What skillpin adds to A2A: contracts in the card, and the chain of callers in a message."""

import hashlib
import re
import socket
from pathlib import Path

URI = "urn:skillpin:a2a:1"
CHAIN = f"{URI}/chain"
LONGEST_CHAIN = 16
OLD_CARD_PATH = "/.well-known/agent.json"  # Before A2A 0.3.


def identity(root: Path) -> str:
    """A project's name in a chain. It outlasts a restart, and shows no more of the path than the folder's name."""
    place = f"{socket.gethostname()}:{root}".encode(errors="replace")
    name = re.sub(r"[^\w.-]+", "-", root.name)[:64]
    return f"{name}#{hashlib.sha256(place).hexdigest()[:8]}"
