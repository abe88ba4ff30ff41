"""`skillpin.run`: one blocking call, from a script or a notebook."""

import asyncio
import os
import tempfile
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillpin.execution.blocking import has_running_loop
from skillpin.files.file import File
from skillpin.project import Project
from skillpin.records import Run
from skillpin.workspace.settings import find_root
from skillpin.workspace.targets import function_target


def run(flow: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> Run:
    """Run a flow file, a pin or `file.py:function`, and wait for it.

    A refusal raises `CheckError`, and a failed run `RunError`.
    The project is looked for upwards from the flow file, or for a pin from the current folder. With none, the
    installed packs are used, and state goes to a temporary folder.
    """
    with ExitStack() as stack:
        function = function_target(flow)
        file = function[0] if function else Path(flow)
        packs = [file] if function else []
        root = find_root(file.parent if file.is_file() else Path())
        if root:
            project = stack.enter_context(Project(root, packs=packs))
        else:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="skillpin-"))
            project = stack.enter_context(Project(scratch, packs=packs, home=Path(scratch, ".skillpin")))
        running = project.run(project.flow(flow), inputs)
        result = _run_on_another_thread(running) if has_running_loop() else asyncio.run(running)
        return result if root else replace(result, outputs=_with_copies(result.outputs))


def _with_copies(value: Any) -> Any:
    """Return a value with a copy of each file, which outlasts a temporary store."""
    if isinstance(value, File):
        return File.from_path(value._fetched().path, name=value.name, media_type=value.media_type)
    if isinstance(value, dict):
        return {key: _with_copies(part) for key, part in value.items()}
    return list(map(_with_copies, value)) if isinstance(value, list) else value


def _run_on_another_thread(running: Coroutine[Any, Any, Run]) -> Run:
    """Wait for a run on a loop of its own. A notebook's loop is running in this thread, and cannot be entered again."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(running)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
