"""Decides which runs a remote caller may reach. Every protocol, and every link to a file, asks here."""

import secrets
import time
from collections.abc import Mapping

import skillpin
from skillpin_plugins.server.exposed import ExposedTool

PROTOCOLS = ("mcp", "a2a")


def secret_run_id() -> str:
    """Return an id that nobody can guess. It sorts by time, as other ids do."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(16)}"


def may_follow(run: skillpin.Run, tools: Mapping[str, ExposedTool], via: str | None = None) -> bool:
    """Return whether a caller who gives a run's id may read, answer and cancel it, and fetch the files of its result.

    Callers cannot be told apart, so the id is their only proof. The tool's name is therefore stored, as `caller.skill`,
    only with a run whose id is a secret. That tool must still be exposed, and the run must have come by the protocol
    `via` or, with None, by any.
    """
    caller = run.caller or {}
    return caller.get("via") in ((via,) if via else PROTOCOLS) and caller.get("skill") in tools
