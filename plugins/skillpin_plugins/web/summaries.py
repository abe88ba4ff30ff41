"""Runs and errors in short, as several pages list them."""

import skillpin
from skillpin.state import ErrorDetails
from skillpin_plugins.sdk.step_times import was_killed
from skillpin_plugins.server.service import without_tracebacks
from skillpin_plugins.web.replies import Json

_MAX_MESSAGE = 4000


def summarize_run(run: skillpin.Run) -> Json:
    """Return a run without its data and its steps."""
    return {
        "id": run.id,
        "flow": run.flow,
        "status": run.status,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "seconds": run.seconds,
        "was_killed": was_killed(run),
        "user": (run.caller or {}).get("user"),
        "via": (run.caller or {}).get("via"),  # The rest of `caller` would let anyone into a remote caller's run.
        "error": summarize_error(run.error),
        "waiting": len(run.questions),
        "wakes_at": run.wakes_at,
        "warned": len(run.warnings),
    }


def summarize_error(error: ErrorDetails | None) -> Json | None:
    """Return an error without its data and its traceback."""
    if not error:
        return None
    message = without_tracebacks(error["message"])[:_MAX_MESSAGE]
    return {"code": error["code"], "message": message, "step": error.get("step")}
