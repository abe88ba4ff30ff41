"""Packs that have no pack.yaml: one Python file, or an installed package with decorated functions.

Their snapshot gets a pack.yaml that is made from the name and the version. From there on they are like any pack.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from skillpin import limits
from skillpin.errors import CheckError
from skillpin.packs.source import PackSource
from skillpin.pins import is_version

DEFAULT_VERSION = "0.1.0"
_PLAIN_DECORATOR = re.compile(rb"^@skill\b", re.MULTILINE)
_OTHER_MEANING = re.compile(rb"\b(import|def|class)\b.*\bskill\b|^\s*skill\s*[,=]|import \*", re.MULTILINE)
_ATTRIBUTE = re.compile(rb"\bskillpin\s*\.\s*skill\b|@skillpin\.sk")  # A slip after the @ is to be reported.
_IMPORT = re.compile(rb"from\s+skillpin\s+import\s*(\*|(\([^)]*?|([^\n\\]*\\\r?\n)*?.*?)\bskill\b)")
_ALIAS = re.compile(rb"\bskillpin\s+as\s+(\w+)")
_PYTHON_VERSION = re.compile(r"(\d+(?:\.\d+){0,2})(?:(a|b|rc|\.dev)(\d+))?(?:\.post\d+)?(?:\+.*)?")


def may_have_skills(content: bytes) -> bool:
    """Return whether a Python file may use `@skill`. It need not even compile, and only its syntax tree is certain."""
    if b"skillpin" in content:
        is_aliased = any(b"%s.skill" % alias in content for alias in _ALIAS.findall(content))
        if is_aliased or _ATTRIBUTE.search(content) or _IMPORT.search(content):
            return True
    return b"@skill" in content and bool(_PLAIN_DECORATOR.search(content)) and not _OTHER_MEANING.search(content)


def is_module_pack(path: Path) -> bool:
    """Return whether a path is a Python file with skills."""
    if path.suffix != ".py" or path.name.startswith((".", "#")) or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return may_have_skills(file.read(limits.PACK_BYTES))
    except OSError:
        return False


def module_pack(path: Path) -> PackSource:
    """Describe the working pack that one file is."""
    name = re.sub(r"^-|[^a-z0-9_-]", "_", path.stem.lower())
    return PackSource(name, path.parent, module=path.name, has_pack_file=False)


def pack_file_for(source: PackSource, contents: Mapping[str, bytes]) -> bytes:
    """Return the pack.yaml of a pack that has none, given its other files. May raise `CheckError`."""
    version = _read_version(source, contents)
    return f"name: {json.dumps(source.name)}\nversion: {json.dumps(version)}\n".encode()


def _read_version(source: PackSource, contents: Mapping[str, bytes]) -> str:
    """Return the pack's `__version__`, or else its distribution's version."""
    fallback = _as_semver(source.version) if source.version else DEFAULT_VERSION
    file = source.module or "__init__.py"
    if b"__version__" not in contents.get(file, b""):
        return fallback
    from skillpin.packs.syntax import Module, assigned_values

    module = Module(contents[file], source.folder / file)
    values = assigned_values(module.tree).get("__version__")
    if not values:
        return fallback
    try:
        node = module.literal(values[-1])
    except CheckError:
        if source.version:  # As with `__version__ = importlib.metadata.version(...)`.
            return fallback
        raise
    version = _as_semver(node.text) if source.version else node.text
    if not is_version(version):
        hint = 'Write three numbers and no build metadata, as in "1.2.0".'
        raise CheckError(node.fault("bad-version", f'"{node.text}" is not a SemVer version', hint))
    return version


def _as_semver(version: str) -> str:
    """Spell a distribution's version as a pack's: 1.2 as 1.2.0, and 1.0.0rc1 as 1.0.0-rc.1."""
    match = _PYTHON_VERSION.fullmatch(version)
    if not match:
        return version
    release = ".".join([*match[1].split("."), "0", "0"][:3])
    return f"{release}-{match[2].lstrip('.')}.{match[3]}" if match[2] else release
