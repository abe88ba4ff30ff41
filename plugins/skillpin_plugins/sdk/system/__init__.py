"""All that differs between POSIX and Windows: child processes, their groups, and command lines.

Tests run it on Linux. For macOS and Windows it is only type-checked. Workers import it, so it needs nothing but the
standard library.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

if sys.platform == "win32":
    _LINK = "SKILLPIN_LINK"
    _APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _APART: dict[str, Any] = {"start_new_session": True}


def start_apart(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """A process that our Ctrl-C does not reach, and that `kill_with_children` can end."""
    return subprocess.Popen(command, **_APART, **options)


def start_linked(command: list[str], variables: Mapping[str, str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """As `start_apart`, with a socket whose other end the process gets from `take_link`. It prints to our stderr."""
    ours, theirs = socket.socketpair()
    with theirs:
        if sys.platform == "win32":  # A socket is a handle there, which cannot be a stdin.
            theirs.set_inheritable(True)
            options = {
                "stdin": subprocess.DEVNULL,
                "env": {**variables, _LINK: str(theirs.fileno())},
                "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs.fileno()]}),
            }
        else:
            options = {"stdin": theirs.fileno(), "env": variables}
        return start_apart(command, stdout=2, **options), ours


def take_link() -> socket.socket:
    """The socket of `start_linked`. This process's own children cannot reach it."""
    if sys.platform == "win32":
        link = socket.socket(fileno=int(os.environ.pop(_LINK)))
        link.set_inheritable(False)
    else:
        link = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return link


def kill_with_children(pid: int) -> None:
    """End a process that was started apart, and what it has started. It may be this one, or be gone already."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of zombies.
            os.killpg(pid, signal.SIGKILL)


def how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


def kept(command: list[str]) -> list[str]:
    """The command of an MCP server, so that none of its processes outlives us."""
    if sys.platform == "win32":  # The MCP SDK puts it in a job object, which ends when we do.
        return command
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), *command]


def split_command(line: str) -> list[str]:
    """Raises `ValueError` for a quote that is never closed."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":  # A backslash is part of a path there.
        words.escape = ""
    return list(words)
