"""Finds and runs pip and uv, with the settings that the user already has for them."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_MAX_ERROR_LINES = 8


class InstallError(subprocess.SubprocessError):
    """An installer failed. The message is the end of its output, without any password."""


def run(command: Sequence[str | Path], root: Path, variables: Mapping[str, str] | None = None) -> str:
    """Run an installer in `root`, where uv looks for its settings, and return what it prints. Raises `InstallError`."""
    process = subprocess.run(
        command,
        cwd=root,
        env={**os.environ, **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if process.returncode:
        last_lines = process.stderr.strip().splitlines()[-_MAX_ERROR_LINES:]
        raise InstallError(_CREDENTIALS.sub("***@", "\n".join(last_lines)))
    return process.stdout


def find_uv() -> str | None:
    """Return the path of uv, preferring the one that is installed with this Python."""
    beside_python = shutil.which("uv", path=sysconfig.get_path("scripts"))
    if beside_python:
        return beside_python
    if find_spec("uv"):
        from uv import find_uv_bin

        return find_uv_bin()
    return shutil.which("uv")


def find_pip() -> list[str] | None:
    """Return the command that runs pip. An environment made by uv has no pip, but Python carries a wheel of it."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    wheels = sorted(Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled").glob("pip-*.whl"))
    if not wheels:
        return None
    return [sys.executable, str(wheels[-1] / "pip")]


def install_commands() -> list[list[str]]:
    """Return the available `install` commands, in the order to try. uv comes first for those who seem to use it."""
    commands = []
    pip = find_pip()
    if pip:
        commands.append([*pip, "install", "--no-compile", "--no-input", "--no-user"])
    uv = find_uv()
    if uv:
        commands.append([uv, "pip", "install", "--python", sys.executable, "--link-mode=copy"])
    has_uv_settings = any(re.match("UV_.*(INDEX|FIND_LINKS)", name) for name in os.environ)
    if has_uv_settings or not find_spec("pip"):
        commands.reverse()
    return commands
