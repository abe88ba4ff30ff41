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
    _LINK_VARIABLE = "SKILLPIN_LINK"
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}


def start_in_own_group(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process in a group of its own. Our Ctrl-C does not reach it, and `kill_with_children` can end it."""
    return subprocess.Popen(command, **_OWN_GROUP, **options)


def start_linked(command: list[str], variables: Mapping[str, str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Start a process in its own group, and return it with a socket. `take_link` gives the other end.

    `variables` are its whole environment. What it prints goes to our stderr.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        if sys.platform == "win32":  # A socket is a handle there, which cannot be a stdin.
            theirs.set_inheritable(True)
            options = {
                "stdin": subprocess.DEVNULL,
                "env": {**variables, _LINK_VARIABLE: str(theirs.fileno())},
                "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs.fileno()]}),
            }
        else:
            options = {"stdin": theirs.fileno(), "env": variables}
        return start_in_own_group(command, stdout=2, **options), ours


def take_link() -> socket.socket:
    """Return the socket that `start_linked` gave this process, and hide it from this process's own children."""
    if sys.platform == "win32":
        link = socket.socket(fileno=int(os.environ.pop(_LINK_VARIABLE)))
        link.set_inheritable(False)
    else:
        link = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return link


def kill_with_children(pid: int) -> None:
    """Kill a process from `start_in_own_group`, with all that it has started. It may be this one, or be gone."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of zombies.
            os.killpg(pid, signal.SIGKILL)


def how_it_ended(code: int) -> str:
    """Put a return code in words that follow "the process"."""
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    name = names.get(-code, f"signal {-code}")
    return f"was killed by {name}"


def with_keeper(command: list[str]) -> list[str]:
    """Wrap the command of an MCP server, so that none of its processes outlives this one."""
    if sys.platform == "win32":  # The MCP SDK puts it in a job object, which ends when we do.
        return command
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), *command]


def split_command(line: str) -> list[str]:
    """Split a command line into words. Raises `ValueError` for a quote that is never closed."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    if sys.platform == "win32":  # A backslash is part of a path there.
        words.escape = ""
    return list(words)
