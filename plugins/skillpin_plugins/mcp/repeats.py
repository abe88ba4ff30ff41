"""Warns an agent that has called a tool again, where it should have called `run_result`."""

import hashlib
import json

from mcp import types

from skillpin_plugins.mcp.follower import Request, connection_of
from skillpin_plugins.mcp.results import RUN_ID, STATUS, Json, warning_text
from skillpin_plugins.server.exposed import ExposedTool

_MAX_REMEMBERED = 10_000
_PENDING = ("running", "paused")


class Repeats:
    """Remembers the calls whose results have not been fetched, for the clients that can be told apart.

    The second call still runs, since it may be meant.
    """

    def __init__(self) -> None:
        self._run_ids: dict[str, str] = {}  # By a hash of the client, the tool and the inputs. The oldest come first.

    def note_call(self, request: Request, tool: ExposedTool, inputs: Json, result: object) -> None:
        """Add a warning to the result of a call that repeats an unfetched one. Remember a call that has no result."""
        connection = connection_of(request)
        if not connection or not isinstance(result, types.CallToolResult) or RUN_ID not in (result.meta or {}):
            return
        assert result.meta
        key = hashlib.sha256(json.dumps([connection, tool.name, inputs], sort_keys=True).encode()).hexdigest()
        earlier = self._run_ids.get(key)
        if earlier and earlier != result.meta[RUN_ID]:
            warning = (
                f"This call has started a second run with the same inputs as run {earlier}, "
                "whose result you have not fetched. If that was not meant, stop one with run_cancel and tell the user."
            )
            result.content.append(warning_text("repeated-call", warning))
        elif result.meta.get(STATUS) in _PENDING:
            self._run_ids[key] = result.meta[RUN_ID]
            if len(self._run_ids) > _MAX_REMEMBERED:
                del self._run_ids[next(iter(self._run_ids))]

    def note_collected(self, result: object) -> None:
        """Forget a run if this result of `run_result` or `run_cancel` is its last word."""
        meta = result.meta if isinstance(result, types.CallToolResult) else None
        if meta and STATUS in meta and meta[STATUS] not in _PENDING:
            self._run_ids = {key: run_id for key, run_id in self._run_ids.items() if run_id != meta[RUN_ID]}
