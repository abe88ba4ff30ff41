"""Tells uv where the user's pip looks for packages, since uv reads none of pip's settings."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import skillpin

_PIP_SECTIONS = ("global", "install", ":env:")  # A later one overrides an earlier one.
_PIP_SETTING = re.compile(r"^(:env:|install|global)\.([\w-]+)='(.*)'$", re.MULTILINE)


class IndexSettings(NamedTuple):
    """The flags and the environment variables to add to `uv pip install`."""

    flags: list[str]
    variables: dict[str, str]


def index_settings(host: skillpin.EnvironmentHost) -> IndexSettings:
    """Translate pip's `find-links` and `no-index` for uv, and pip's indexes too unless uv has its own."""
    pip = _read_pip_settings(host)
    links = _locations(pip.get("find-links", ""), host.root)
    links += filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))
    flags = [f"--find-links={link}" for link in links]
    if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        return IndexSettings([*flags, "--no-index"], {})
    if (host.root / "uv.toml").exists() or any(re.match("UV_.*INDEX(_URL)?$", name) for name in os.environ):
        return IndexSettings(flags, {})

    variables = {}  # Indexes are not given as flags, since an address may hold a password.
    default_index = _locations(pip.get("index-url", ""), host.root)
    if default_index:
        variables["UV_DEFAULT_INDEX"] = " ".join(default_index)
    extra_indexes = _locations(pip.get("extra-index-url", ""), host.root)
    if extra_indexes:
        variables["UV_INDEX"] = " ".join(extra_indexes)
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip takes the best match of all its indexes.
    return IndexSettings(flags, variables)


def _read_pip_settings(host: skillpin.EnvironmentHost) -> dict[str, str]:
    pip = host.find_pip()
    if not pip:
        return {}
    rows = _PIP_SETTING.findall(host.run([*pip, "config", "list"]))
    rows.sort(key=lambda row: _PIP_SECTIONS.index(row[0]))
    return {key: value for _, key, value in rows}


def _locations(setting: str, root: Path) -> list[str]:
    """Split a setting into addresses and paths. A path that does not exist is left out, as pip ignores it too."""
    return [
        location
        for location in setting.replace("\\n", " ").split()
        if urlsplit(location).scheme.startswith("http") or (root / location.removeprefix("file://")).exists()
    ]
