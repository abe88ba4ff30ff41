"""Wakes a run in a child process, which can go to the folder where the run was started. This module is both ends."""

import asyncio
import logging
import os
import sys
from contextlib import suppress

import skillpin

_NOT_DUE = 3  # The child's exit code if another process was first.


async def wake(project: skillpin.Project, run: skillpin.Run) -> bool:
    """Have a child wake a run, and wait for its end. Return whether it did wake it. Raises `OSError`."""
    command = [sys.executable, "-P", "-m", __name__, str(project.root), run.folder, run.id]
    child = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL, stdout=2)
    try:
        code = await child.wait()
    finally:
        with suppress(ProcessLookupError):  # A run that is still under way is left interrupted.
            child.terminate()
    if code not in (0, _NOT_DUE):
        raise ChildProcessError(f"the process that was to wake it in {run.folder} has ended with the code {code}")
    return code == 0


def _main(root: str, folder: str, run_id: str) -> int | str:
    """Wake the run, and return the exit code or the cause of a refusal."""
    logging.getLogger("skillpin").setLevel(logging.INFO)  # As in the worker, so that a step keeps the same lines.
    try:
        with skillpin.Project(root, mask_all_logs=True) as project:
            project.get_run(run_id, whole=False)  # Refuses a journal that is not the worker's.
            os.chdir(folder)
            return 0 if asyncio.run(project.wake(run_id)) else _NOT_DUE
    except skillpin.RunError:
        return 0
    except skillpin.SkillpinError as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
