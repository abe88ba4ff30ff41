"""Makes virtual environments with uv. Each is named for what it holds, and never changes once it is in place."""

import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import skillpin
from skillpin_plugins.isolate.borrowing import copy_pydantic, local_installs
from skillpin_plugins.isolate.indexes import index_settings

_REMEDY = "Check `isolate:` in skillpin.yaml, and that your index has these versions."
_LOCKED_REMEDY = "It needs its locked libraries. If your index lacks them, run `skillpin sync --find-links DIR`."


class _Target(NamedTuple):
    """What a requirement under `isolate:` asks to install.

    Attributes:
        arguments: What names it to `uv pip install`.
        content: The bytes of a local wheel, or of a local folder's pyproject.toml. A change needs a new environment.
        is_editable: Whether it is a folder, and so a working pack.
    """

    arguments: list[str]
    content: bytes = b""
    is_editable: bool = False


class UvEnvironments(skillpin.Environments):
    """The environments of one project."""

    def __init__(self, host: skillpin.EnvironmentHost) -> None:
        self._host = host

    def install(self, name: str, requirement: str, *, refresh: bool = False) -> skillpin.PackSource:
        """Install a requirement, unless it has been resolved before, and return its pack."""
        target = _read_target(self._host.root, requirement)
        # This file holds the name of the environment that the requirement was resolved to.
        pointer = self._host.folder / f"{_key(name, requirement, hashlib.sha256(target.content).hexdigest())}.txt"
        if not refresh:
            with suppress(FileNotFoundError):
                environment = self._host.folder / pointer.read_text()
                if environment.is_dir():
                    return self._pack_in(environment, name)
        # Workers convert inputs with pydantic, at whichever version the pack allows.
        with self._build(name, ["--refresh", "pydantic", *target.arguments]) as draft:
            source = self._pack_in(draft, name)
            origin = str(source.folder) if target.is_editable else target.content.hex()
            environment = self._host.commit(draft, _key(_libraries(draft), origin))
            new_pointer = draft.with_suffix(".txt")
            new_pointer.write_text(environment.name)
            new_pointer.replace(pointer)
        return self._pack_in(environment, name)

    def python(
        self, source: skillpin.PackSource, digest: str, *, is_compiled: bool, find_links: Sequence[str] = ()
    ) -> Path:
        """Return the interpreter of an environment with the pack's libraries, which is built if there is none."""
        assert source.libraries is not None
        if source.needs is not None:
            locked = self._with_locked_libraries(source, is_compiled, find_links)
            self._host.keep(locked, digest)
            return _python(locked)
        distribution = _normalise(source.distribution or "")
        wanted = dict(source.libraries)
        if is_compiled:
            wanted[distribution] = source.version or ""
        # Plain Python runs from the snapshot, so it does not matter which version of the pack is installed there.
        environment = self._find(wanted, ignored=None if is_compiled else distribution)
        if not environment:
            flags = [f"--find-links={link}" for link in find_links]
            pins = [f"{library}=={version}" for library, version in wanted.items()]
            with self._build(source.name, [*flags, "--no-deps", "--", *pins]) as draft:
                environment = self._host.commit(draft, _key(wanted))
        self._host.keep(environment, digest)
        return _python(environment)

    def _with_locked_libraries(self, source: skillpin.PackSource, is_compiled: bool, links: Sequence[str]) -> Path:
        """Return an environment with what a pack `needs` on this platform, held to the versions in `libraries`."""
        versions, needs = dict(source.libraries or {}), list(source.needs or ())
        if is_compiled and source.distribution:
            versions[_normalise(source.distribution)] = (source.version or "").partition("+")[0]
            needs.append(source.distribution)
        key = _key(needs, versions, metadata.version("pydantic"))
        if (self._host.folder / key).is_dir():
            return self._host.folder / key
        with self._host.draft() as scratch:
            scratch.mkdir()
            requirements, constraints = scratch / "requirements.txt", scratch / "constraints.txt"
            requirements.write_text("\n".join([*needs, *local_installs(versions)]), encoding="utf-8")
            constraints.write_text("\n".join(f"{name}=={version}" for name, version in versions.items()))
            arguments = [f"--find-links={link}" for link in links]
            arguments += ["-r", str(requirements), "-c", constraints.as_uri()]
            with self._build(source.name, arguments, _LOCKED_REMEDY) as draft:
                if "pydantic" in _libraries(draft) or copy_pydantic(_site_packages(draft), _libraries(draft)):
                    return self._host.commit(draft, key)
            with self._build(source.name, [*arguments, "pydantic"], _LOCKED_REMEDY) as draft:
                return self._host.commit(draft, key)

    def _find(self, wanted: dict[str, str], ignored: str | None) -> Path | None:
        """Return an environment for this Python that has exactly these libraries, apart from the ignored one."""
        for environment in self._host.folder.glob(f"{sys.implementation.cache_tag}-*/"):
            if _libraries(environment, without=ignored) == wanted:
                return environment
        return None

    @contextmanager
    def _build(self, name: str, arguments: list[str], remedy: str = _REMEDY) -> Iterator[Path]:
        """Yield a draft environment for the pack `name`, after `uv pip install` with these arguments."""
        uv = self._host.find_uv()
        if not uv:
            message = f'pack "{name}" is isolated, and that needs uv'
            hint = "Install it with `pip install 'skillpin[isolate]'`, or `pip install uv`."
            raise skillpin.CheckError(skillpin.Fault("missing-extra", message, hint))
        with self._host.draft() as draft:
            try:
                self._create(uv, draft, arguments)
            except subprocess.SubprocessError as error:
                message = f'cannot make the environment of pack "{name}"'
                hint = f"{error}\n{remedy}"
                raise skillpin.CheckError(skillpin.Fault("isolate-failed", message, hint)) from None
            yield draft

    def _create(self, uv: str, draft: Path, arguments: list[str]) -> None:
        self._host.run([uv, "venv", "-q", "--no-project", "--relocatable", "--python", sys.executable, draft])
        # skillpin is on no index. A worker gets it from the process that starts it.
        excludes = draft / "excludes.txt"
        excludes.write_text("skillpin\n")
        indexes = index_settings(self._host)
        options = ["-q", "--python", str(_python(draft)), "--excludes", excludes.as_uri(), "--compile-bytecode"]
        self._host.run([uv, "pip", "install", *options, *indexes.flags, *arguments], indexes.variables)

    def _pack_in(self, environment: Path, name: str) -> skillpin.PackSource:
        source = self._host.find_pack(name, _site_packages(environment), _python(environment))
        return replace(source, libraries=_libraries(environment, without=_normalise(source.distribution or "")))


def _read_target(root: Path, requirement: str) -> _Target:
    path = root / os.path.expanduser(requirement)
    if os.path.isfile(path):
        return _Target(["--", str(path)], path.read_bytes())
    # A bare name is a distribution on the index, even if the project has some folder of that name.
    pyproject = path / "pyproject.toml"
    is_written_as_path = "/" in requirement or os.sep in requirement
    if os.path.isdir(path) and (is_written_as_path or pyproject.exists()):
        content = pyproject.read_bytes() if pyproject.is_file() else b""
        return _Target(["-e", str(path)], content, is_editable=True)
    return _Target(["--", requirement])


def _key(*values: object) -> str:
    """Return a file name that stands for these values and this version of Python."""
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    return f"{sys.implementation.cache_tag}-{digest[:16]}"


def _python(environment: Path) -> Path:
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(environment)})
    return Path(scripts, f"python{sysconfig.get_config_var('EXE')}")


def _site_packages(environment: Path) -> Path:
    return next(environment.glob("[Ll]ib/**/site-packages"), environment)


def _libraries(environment: Path, without: str | None = None) -> dict[str, str]:
    """Return the version of each distribution in an environment, by its normalised name."""
    versions = {}
    for info in sorted(_site_packages(environment).glob("*.dist-info")):
        name, _, version = info.stem.partition("-")
        if _normalise(name) != without:
            versions[_normalise(name)] = version
    return versions


def _normalise(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
