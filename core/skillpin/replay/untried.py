"""Finds what an install of the code of `--with` would change outside its pack. A replay runs on what is installed."""

import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path, PurePath
from typing import NamedTuple

from skillpin.faults import Fault, listed
from skillpin.flows.flow import Flow
from skillpin.packs.installed import installed, normalise
from skillpin.packs.libraries import applies, libraries_of, parsed
from skillpin.packs.source import PackSource

_MAX_NAMED = 5


class Untried(NamedTuple):
    """A requirement that is not met, or a file outside the pack that is not installed as it is.

    Attributes:
        distribution: The normalised name of the distribution that an install would change.
        what: The requirement, or the file's path.
    """

    distribution: str
    what: str


def in_wheel(source: PackSource, site: Path, own: Distribution | None) -> list[Untried]:
    """Return what an unpacked wheel would change. `own` is the installed release of its distribution."""
    files = [file.relative_to(site) for file in sorted(site.rglob("*")) if file.is_file()]
    return [*_changed_files(source, site, files, own), *_unmet(source.requires)]


def in_folder(source: PackSource, folder: Path, own: Distribution | None) -> list[Untried]:
    """Return what a source folder would change, by its pyproject.toml and by the files of the installed release."""
    found: list[Untried] = []
    package = (source.package or "").split(".")
    if own and list(source.folder.parts[-len(package) :]) == package:
        site = source.folder.parents[len(package) - 1]
        found += _changed_files(source, site, [file for file in own.files or () if (site / file).is_file()], own)
    with suppress(OSError, ValueError, KeyError):
        found += _unmet(tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]["dependencies"])
    return found


def warning_of(untried: list[Untried], path: Path) -> Fault:
    """Return the warning that names all of it."""
    names = listed([each.what for each in untried], _MAX_NAMED)
    message = f"only the pack is replayed, and not what else an install would change: {names}"
    hint = "To try those too, install it in a copy of the environment, and replay there."
    return Fault("not-replayed", message, hint, str(path), severity="warning")


def doubt_of(untried: list[Untried], flow: Flow) -> str | None:
    """Say why the same results prove nothing, if a skill of the flow can reach what was not tried."""
    for bound in flow.plan.bound if untried else ():
        libraries = libraries_of(bound.skill)
        if reached := [each.what for each in untried if each.distribution in libraries]:
            return f"{bound.pin} may use what an install would change outside the pack: {listed(reached, _MAX_NAMED)}"
    return None


def _changed_files(
    source: PackSource, site: Path, files: Iterable[PurePath], own: Distribution | None
) -> Iterator[Untried]:
    name = normalise(own.name if own else source.distribution or "")
    for file in files:
        is_code = not file.parts[0].endswith((".dist-info", ".data", "..")) and file.suffix != ".pyc"
        if is_code and not _belongs_to((site / file).resolve(), source):
            present = Path(str(own.locate_file(str(file)))) if own else None
            if not (present and present.is_file() and present.read_bytes() == (site / file).read_bytes()):
                yield Untried(name, file.as_posix())


def _belongs_to(file: Path, source: PackSource) -> bool:
    """Return whether a file is in the pack, or is the `__init__.py` of a package around it."""
    is_around = file.name == "__init__.py" and source.folder.is_relative_to(file.parent)
    return is_around or any(file.is_relative_to(place) for place in source.places)


def _unmet(requirements: Iterable[str]) -> Iterator[Untried]:
    for requirement in filter(applies, parsed(requirements)):
        name = normalise(requirement.name)
        version = installed().versions.get(name)
        if not version or not requirement.specifier.contains(version, prereleases=True):
            yield Untried(name, str(requirement))
