"""Holds a yes to `approver: other`: it must come from another person than the one who started the run."""

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.records import Run


def require_other_approver(run: Run, verified_name: str | None) -> None:
    """Raise `CheckError` unless both the starter and the approver are known by name, and the names differ."""
    starter = (run.caller or {}).get("user")
    if not starter or not isinstance(starter, str):
        message = f"the approver must be another person than the one who started run {run.id}, who was not recorded"
        hint = "Reject or cancel it. Then start it through a server that has `access`."
    elif not verified_name:
        message = f"the approver must be another person than {starter}, and your name is not verified"
        hint = "Sign in to the web view of a server that has `access`, and approve there."
    elif verified_name.strip().casefold() == starter.strip().casefold():
        message = f"the approver must be another person than {starter}, who started the run"
        hint = "Ask a reviewer."
    else:
        return
    raise CheckError(Fault("other-approver", message, hint))
