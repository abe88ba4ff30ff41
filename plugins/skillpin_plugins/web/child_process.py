"""Goes on with a run in the folder where it was started, which takes a process of its own. This is both ends."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import skillpin
from skillpin_plugins.server.service import RefusalError
from skillpin_plugins.web.replies import refusal_of

Json = dict[str, Any]


async def go_on(
    project: skillpin.Project, locked: bool, run: skillpin.Run, method: str, options: Json, begun: Callable[[str], None]
) -> None:
    """Calls `begun` once the project's `method` has taken effect, or raises `RefusalError`. Then waits for its end."""
    home = os.environ.get("SKILLPIN_HOME")
    order = {"root": str(project.root), "home": home and os.path.abspath(home), "locked": locked, "folder": run.folder}
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe)
    assert child.stdin and child.stdout
    try:
        child.stdin.write(json.dumps({**order, "id": run.id, "method": method, "options": options}).encode())
        child.stdin.close()
        if not (line := await child.stdout.readline()):
            raise RefusalError("crashed", "The process that was to go on with the run has ended. See the server's log.")
        if refusal := json.loads(line):
            raise RefusalError(*refusal)
        begun(run.id)
        await child.wait()
    finally:
        with suppress(ProcessLookupError):  # A run that is still under way is left interrupted.
            child.terminate()


def _main() -> None:
    order, parent = json.load(sys.stdin), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    logging.getLogger("skillpin").setLevel(logging.INFO)  # As in `serve`, so that a step keeps the same lines.

    def tell(refusal: list[str] | None) -> None:
        if not parent.closed:
            with parent:
                print(json.dumps(refusal), file=parent)

    def hear(event: skillpin.Event) -> None:
        tell(None)

    try:
        with skillpin.Project(order["root"], locked=order["locked"], home=order["home"], mask_all_logs=True) as project:
            os.chdir(order["folder"])
            with project.following(hear), suppress(skillpin.RunError, KeyboardInterrupt):
                asyncio.run(getattr(project, order["method"])(order["id"], **order["options"]))
    except skillpin.SkillpinError as error:
        refusal = refusal_of(error)
        tell([refusal.code, str(refusal)[:4000]])
    tell(None)


if __name__ == "__main__":
    _main()
