"""Acts on a run in the folder where it was started, since the paths in its inputs count from there.

A process that serves cannot change its folder, so that may take a child process. This module is both ends. The parent
writes a `_Request` to the child's stdin. The child writes one line to stdout: the id of the run once the action has
taken effect, or else the faults of its refusal.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from operator import attrgetter
from typing import Any, Protocol, TypedDict

import skillpin
from skillpin_plugins.sdk.foreground import DaemonExecutor
from skillpin_plugins.sdk.stopping import cancel_on_signals

_FOLDER_VARIABLES = ("SKILLPIN_HOME", "SKILLPIN_STORE")


class PlacedRun(Protocol):
    """A run, as far as this module needs to know it."""

    @property
    def id(self) -> str:
        """Its id."""

    @property
    def folder(self) -> str:
        """Where it was started. An engine's run has none."""


class _Request(TypedDict):
    """The project that the child opens, and what it does there."""

    root: str
    locked: bool
    folder: str
    id: str
    method: str
    options: dict[str, Any]


def enter_root(project: skillpin.Project) -> None:
    """Change to the project's root, so that a relative path means the same to whichever worker resumes a run."""
    for name in _FOLDER_VARIABLES:  # They must still name the same folders, for child processes.
        if os.environ.get(name):
            os.environ[name] = os.path.abspath(os.environ[name])
    os.chdir(project.root)


def is_here(run: PlacedRun) -> bool:
    """Return whether a run can go on in the current folder. Raises `CheckError` if its own is gone."""
    folder = run.folder or "."
    if not os.path.isdir(folder):
        message = f"run {run.id} was started in {folder}, which is gone"
        raise skillpin.CheckError(skillpin.Fault("missing-folder", message, "Restore it, or link to it."))
    return os.path.samefile(folder, ".")


async def act_in_child(
    project: skillpin.Project,
    run: PlacedRun,
    method: str,
    options: dict[str, Any],
    on_started: Callable[[str], object] = lambda run_id: None,
) -> skillpin.Run:
    """Have a child process await `project.METHOD(run.id, **options)`, and return the run as it stands at its end.

    Once the action has taken effect, this calls `on_started` with the run's id, which for a rerun is the new one's.
    Otherwise it raises `CheckError`. Cancelling it interrupts the run.
    """
    request: _Request = {
        "root": str(project.root),
        "locked": project.is_locked,
        "folder": run.folder or ".",
        "id": run.id,
        "method": method,
        "options": options,
    }
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe)
    assert child.stdin and child.stdout
    try:
        child.stdin.write(json.dumps(request).encode())
        child.stdin.close()
        line = await child.stdout.readline()
        if not line:
            message = "the process that was to go on with the run has ended"
            raise skillpin.CheckError(skillpin.Fault("crashed", message, "See the server's log."))
        reply = json.loads(line)
        if isinstance(reply, list):
            raise skillpin.CheckError(skillpin.Fault(**fault) for fault in reply)
        on_started(reply)
        await child.wait()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            child.terminate()
        await child.wait()  # It records the run as interrupted.
        raise
    return await asyncio.to_thread(project.get_run, reply, whole=False)


def _main() -> None:
    """Carry out the parent's request."""
    request: _Request = json.load(sys.stdin)
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What skills print must not reach the parent.
    logging.getLogger("skillpin").setLevel(logging.INFO)  # As in `serve`, so that a step keeps the same lines.

    def reply_once(reply: str | list[dict[str, Any]]) -> None:
        if not parent.closed:
            with suppress(BrokenPipeError), parent:
                print(json.dumps(reply), file=parent)

    try:
        with skillpin.Project(request["root"], locked=request["locked"], mask_all_logs=True) as project:
            project.recovery.hand_over()
            os.chdir(request["folder"])
            work = attrgetter(request["method"])(project)(request["id"], **request["options"])
            with (
                project.following(lambda event: reply_once(event.run_id or request["id"])),
                suppress(skillpin.RunError),
            ):
                asyncio.run(_until_stopped(project, work))
    except skillpin.SkillpinError as error:
        faults = [fault for fault in getattr(error, "faults", ()) if fault.severity == "error"]
        reply_once([_as_arguments(fault) for fault in faults[:5] or [skillpin.Fault("failed", str(error))]])
    reply_once(request["id"])


async def _until_stopped(project: skillpin.Project, work: Coroutine[Any, Any, object]) -> None:
    asyncio.get_running_loop().set_default_executor(DaemonExecutor())
    with cancel_on_signals(None, project), suppress(asyncio.CancelledError):
        await work


def _as_arguments(fault: skillpin.Fault) -> dict[str, Any]:
    """Return what makes a fault again. It is cut short, since the parent reads a line of 64 kB at most."""
    texts = {"message": fault.message[:1000], "hint": fault.hint[:1000]}
    return {"code": fault.code, **texts, "file": fault.file, "line": fault.line}


if __name__ == "__main__":
    _main()
