"""Answers, resumes or cancels a run in a child process, which can go to the folder where the run was started.

This module is both ends. The parent writes a `_Request` to the child's stdin. The child writes one line to stdout:
`null` once the action has taken effect, or else the code and the message of its refusal.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypedDict

import skillpin
from skillpin_plugins.server.service import RefusalError
from skillpin_plugins.web.replies import refusal_of

Action = Literal["answer", "resume", "cancel"]  # A method of `Project`.
OnStarted = Callable[[str], None]  # It is given the run's id.


class _Request(TypedDict):
    """The project that the child opens, and what it does there."""

    root: str
    home: str | None
    locked: bool
    folder: str
    id: str
    method: Action
    options: dict[str, Any]


async def act(
    project: skillpin.Project,
    run: skillpin.Run,
    action: Action,
    options: dict[str, Any],
    *,
    locked: bool,
    on_started: OnStarted,
) -> None:
    """Have a child act on a run, and wait for its end.

    This calls `on_started` once the action has taken effect, or raises `RefusalError`.
    """
    home = os.environ.get("SKILLPIN_HOME")
    request: _Request = {
        "root": str(project.root),
        "home": os.path.abspath(home) if home else None,
        "locked": locked,
        "folder": run.folder or ".",
        "id": run.id,
        "method": action,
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
            raise RefusalError("crashed", "The process that was to go on with the run has ended. See the server's log.")
        refusal = json.loads(line)
        if refusal:
            raise RefusalError(*refusal)
        on_started(run.id)
        await child.wait()
    finally:
        with suppress(ProcessLookupError):  # A run that is still under way is left interrupted.
            child.terminate()


def _main() -> None:
    """Carry out the parent's request."""
    request: _Request = json.load(sys.stdin)
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What skills print must not reach the parent.
    logging.getLogger("skillpin").setLevel(logging.INFO)  # As in `serve`, so that a step keeps the same lines.

    def reply_once(refusal: list[str] | None) -> None:
        if not parent.closed:
            with parent:
                print(json.dumps(refusal), file=parent)

    try:
        project = skillpin.Project(request["root"], locked=request["locked"], home=request["home"], mask_all_logs=True)
        with project:
            os.chdir(request["folder"])
            method = getattr(project, request["method"])
            with project.following(lambda event: reply_once(None)), suppress(skillpin.RunError, KeyboardInterrupt):
                asyncio.run(method(request["id"], **request["options"]))
    except skillpin.SkillpinError as error:
        refusal = refusal_of(error)
        reply_once([refusal.code, str(refusal)[:4000]])
    reply_once(None)


if __name__ == "__main__":
    _main()
