"""Runs pip and uv with the settings that the user already has for them."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


class InstallError(Exception):
    """Its message is the end of what the installer said."""


def run(command: Sequence[str | Path], root: Path, variables: Mapping[str, str] = {}) -> str:
    """`root` is where uv looks for its settings."""
    done = subprocess.run(
        command,
        cwd=root,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise InstallError(_CREDENTIALS.sub("***@", "\n".join(done.stderr.strip().splitlines()[-8:])))
    return done.stdout


def find_uv() -> str | None:
    beside = shutil.which("uv", path=sysconfig.get_path("scripts"))
    if not beside and find_spec("uv"):
        from uv import find_uv_bin

        return find_uv_bin()
    return beside or shutil.which("uv")


def find_pip() -> list[str] | None:
    """An environment made by uv has no pip, but Python carries a wheel of it."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    wheels = sorted(Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled").glob("pip-*.whl"))
    return [sys.executable, str(wheels[-1] / "pip")] if wheels else None


def install_commands() -> Iterator[list[str]]:
    """The ways to `install` here. uv comes first for those who show signs of using it."""
    pip, uv = find_pip(), find_uv()
    commands = [[*pip, "install", "--no-compile", "--no-input", "--no-user"]] if pip else []
    if uv:
        prefers_uv = not find_spec("pip") or any(re.match("UV_.*(INDEX|FIND_LINKS)", name) for name in os.environ)
        commands.insert(0 if prefers_uv else 1, [uv, "pip", "install", "--python", sys.executable, "--link-mode=copy"])
    return iter(commands)


def pip_settings_for_uv(root: Path) -> tuple[list[str], dict[str, str]]:
    """uv reads none of pip's settings. These flags and variables give it the indexes, unless it has its own."""
    pip = find_pip()
    listing = run([*pip, "config", "list"], root) if pip else ""
    found = re.findall(r"^(:env:|install|global)\.([\w-]+)='(.*)'$", listing, re.MULTILINE)
    settings = {
        key: value for _, key, value in sorted(found, key=lambda row: ("global", "install", ":env:").index(row[0]))
    }

    def places(key: str) -> list[str]:
        every = settings.get(key, "").replace("\\n", " ").split()
        return [
            each
            for each in every
            if urlsplit(each).scheme.startswith("http") or (root / each.removeprefix("file://")).exists()
        ]

    flags = [
        f"--find-links={place}"
        for place in [*places("find-links"), *filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))]
    ]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        return [*flags, "--no-index"], {}
    if (root / "uv.toml").exists() or any(re.match("UV_.*INDEX(_URL)?$", name) for name in os.environ):
        return flags, {}
    # In variables, since an address may hold a password. pip takes the best match of all its indexes.
    variables = {"UV_DEFAULT_INDEX": " ".join(places("index-url")), "UV_INDEX": " ".join(places("extra-index-url"))}
    variables["UV_INDEX_STRATEGY"] = "unsafe-best-match" if variables["UV_INDEX"] else ""
    return flags, {name: value for name, value in variables.items() if value}
