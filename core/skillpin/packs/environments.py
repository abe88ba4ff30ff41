"""Environments of their own for isolated packs, made by uv under `.skillpin/envs/`."""

import hashlib
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.discovery import current_locations, installed_pack, package_of
from skillpin.packs.installers import InstallError, find_uv, pip_settings_for_uv, run
from skillpin.packs.source import PackSource


class Environments:
    """Each is a folder named for what it holds, and never changes once it is in place.

    Its `snapshots/` names those that have used it, so that `gc` can drop it with the last of them.
    """

    def __init__(self, home: StateFolder, root: Path) -> None:
        self.path = home.path / "envs"
        self._home = home
        self._root = root

    def install(self, name: str, requirement: str, refresh: bool = False) -> PackSource:
        """The pack that `isolate:` asks for.

        A requirement is resolved once, until `refresh`; a folder is a working pack.
        """
        local = self._root / os.path.expanduser(requirement)
        is_local = os.path.exists(local) and (
            local.is_file() or not {"/", os.sep}.isdisjoint(requirement) or (local / "pyproject.toml").exists()
        )
        recipe = local / "pyproject.toml" if is_local and local.is_dir() else local
        stamp = recipe.read_bytes() if is_local and recipe.is_file() else b""
        pointer = self.path / f"{_key(name, requirement, hashlib.sha256(stamp).hexdigest())}.txt"
        with suppress(FileNotFoundError):
            if not refresh and (folder := self.path / pointer.read_text()).is_dir():
                return self._source(name, folder)
        wanted = ["-e", str(local)] if is_local and local.is_dir() else ["--", str(local) if is_local else requirement]
        # Workers convert inputs with pydantic, at whichever version the pack allows.
        with self._draft(name, ["--refresh", "pydantic", *wanted]) as draft:
            source = self._source(name, draft)
            folder = self._settle(
                draft, _key(_libraries(draft), str(source.folder) if is_local and local.is_dir() else stamp.hex())
            )
            (note := draft.with_suffix(".txt")).write_text(folder.name)
            note.replace(pointer)
        return self._source(name, folder)

    def python(self, source: PackSource, digest: str, is_compiled: bool, flags: Sequence[str] = ()) -> Path:
        """An interpreter that has exactly the pack's `libraries`.

        The pack itself is installed only if it is compiled.
        """
        assert source.libraries is not None
        own = _normal(source.distribution or "")
        wanted = {**source.libraries, **({own: source.version or ""} if is_compiled else {})}
        for folder in self.path.glob(f"{sys.implementation.cache_tag}-*/"):
            if {name: version for name, version in _libraries(folder).items() if is_compiled or name != own} == wanted:
                break
        else:
            with self._draft(source.name, [*flags, "--no-deps", "--", *map("==".join, wanted.items())]) as draft:
                folder = self._settle(draft, _key(wanted))
        with self._home.writing():
            (folder / "snapshots").mkdir(exist_ok=True)
            (folder / "snapshots" / digest).touch()
        return _python(folder)

    @contextmanager
    def _draft(self, name: str, arguments: list[str]) -> Iterator[Path]:
        uv = find_uv()
        if not uv:
            hint = "Install it with `pip install 'skillpin[isolate]'`, or `pip install uv`."
            raise CheckError(Fault("missing-extra", f'pack "{name}" is isolated, and that needs uv', hint))
        draft = self._home.live / f"draft-{secrets.token_hex(4)}"
        try:
            with self._home.writing():
                run([uv, "venv", "-q", "--no-project", "--relocatable", "--python", sys.executable, draft], self._root)
                # skillpin is on no index. A worker gets it from the process that starts it.
                (draft / "excludes.txt").write_text("skillpin\n")
                flags, variables = pip_settings_for_uv(self._root)
                command = [
                    uv,
                    "pip",
                    "install",
                    "-q",
                    "--python",
                    str(_python(draft)),
                    "--excludes",
                    (draft / "excludes.txt").as_uri(),
                ]
                run([*command, "--compile-bytecode", *flags, *arguments], self._root, variables)
                yield draft
        except InstallError as error:
            hint = f"{error}\nCheck `isolate:` in skillpin.yaml, and that your index has these versions."
            raise CheckError(Fault("isolate-failed", f'cannot make the environment of pack "{name}"', hint)) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _settle(self, draft: Path, key: str) -> Path:
        self.path.mkdir(exist_ok=True)
        with self._home.exclusively("store"):
            if not (self.path / key).exists():
                draft.rename(self.path / key)
        return self.path / key

    def _source(self, name: str, folder: Path) -> PackSource:
        installed = distributions(path=[str(_site(folder))])
        points = [point for each in installed for point in each.entry_points.select(group="skillpin.packs")]
        point = next((point for point in points if point.name == name), None)
        if not point or not point.dist:
            hint = (
                f"It has: {', '.join(each.name for each in points) or 'no pack'}. Under `isolate:`, the key is the "
                "pack's name."
            )
            raise CheckError(Fault("missing-pack", f'what `isolate:` installs has no pack "{name}"', hint))
        in_site = [str(_site(folder).joinpath(*package_of(point).split(".")))]
        locations = current_locations([point], _python(folder)).get(name, in_site)
        libraries = {
            library: version for library, version in _libraries(folder).items() if library != _normal(point.dist.name)
        }
        return installed_pack(point, locations, libraries)


def _key(*facts: object) -> str:
    return (
        f"{sys.implementation.cache_tag}-{hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]}"
    )


def _python(folder: Path) -> Path:
    import sysconfig

    return Path(
        sysconfig.get_path("scripts", "venv", {"base": str(folder)}), f"python{sysconfig.get_config_var('EXE')}"
    )


def _site(folder: Path) -> Path:
    return next(folder.glob("[Ll]ib/**/site-packages"), folder)


def _libraries(folder: Path) -> dict[str, str]:
    names = (info.stem.partition("-") for info in sorted(_site(folder).glob("*.dist-info")))
    return {_normal(name): version for name, _, version in names}


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
