"""Lets a person debug a skill in the terminal, at a `breakpoint()` or where it has raised an exception."""

import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any

_OWN_PACKAGES = ("skillpin", "skillpin_plugins", "asyncio")


def on_debugger(callback: Callable[[], object]) -> None:
    """Call back whenever pdb, or a debugger that is built on it, starts. This holds until the process ends."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("builtins.breakpoint", "pdb.Pdb"):
            callback()

    sys.addaudithook(audit)


def skill_frames(error: BaseException | None) -> TracebackType | None:
    """Return the traceback of a skill's exception without skillpin's frames. One that ran elsewhere has none."""
    entries = []
    entry = error.__traceback__ if error else None
    while entry:
        if str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0] not in _OWN_PACKAGES:
            entries.append(entry)
        entry = entry.tb_next
    frames = None
    for entry in reversed(entries):
        frames = TracebackType(frames, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return frames


def post_mortem(error: BaseException | None) -> bool:
    """Open pdb in the frame where a skill raised `error`. Return False if this process has no such frame."""
    import pdb

    frames = skill_frames(error)
    if frames:
        pdb.post_mortem(frames)
    return frames is not None
