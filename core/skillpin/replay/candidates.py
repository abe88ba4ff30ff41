"""Describes the pack in the folder or the wheel of `--with`, which is run without being installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault, listed
from skillpin.packs.discovery import folder_pack, installed_pack, pack_folders, package_of
from skillpin.packs.installed import installed, normalise
from skillpin.packs.libraries import applies, parsed
from skillpin.packs.source import PackSource
from skillpin.versions.diffing import unpacked
from skillpin.workspace.workspace import Workspace


@contextmanager
def candidate_pack(workspace: Workspace, path: Path, warnings: list[Fault]) -> Iterator[PackSource]:
    """Give the source of the one pack at `path`. It counts as a working pack, and so outranks the lock."""
    with unpacked(path) as folder:
        folders = list(pack_folders([folder]))
        if len(folders) != 1:
            message = "there are several packs here" if folders else "there is no pack here"
            raise CheckError(
                Fault("missing-pack", message, "Give a pin, a wheel, or the folder of one pack.", str(path))
            )
        source = folder_pack(folders[0])
        if source.name in workspace.settings.isolated:
            source = workspace.store.environments_for(source.name).install(
                source.name, str(path.resolve()), refresh=True
            )
        elif path.is_file():
            source = _as_if_installed(source, folder)
            warnings += _warn_of_other_code(source, folder, path)
        else:
            source = _under_installed_name(source, workspace)
        yield replace(source, origin="working")


def _as_if_installed(source: PackSource, site: Path) -> PackSource:
    """Return a wheel's pack with the package name and the requirements that its metadata gives."""
    for distribution in distributions(path=[str(site)]):
        for point in distribution.entry_points.select(group="skillpin.packs", name=source.name):
            return installed_pack(point, [str(source.folder)])
    return source


def _under_installed_name(source: PackSource, workspace: Workspace) -> PackSource:
    """Return a folder's pack under the package name of its installed copy. Its own imports must not reach that copy."""
    for point in workspace.points:
        if point.group == "skillpin.packs" and point.name == source.name:
            return replace(source, package=package_of(point))
    return source


def _warn_of_other_code(source: PackSource, site: Path, wheel: Path) -> Iterator[Fault]:
    """Warn of what an install of the wheel would change outside its pack. The replay runs on what is installed."""
    modules = (file.resolve() for file in site.rglob("*.py"))
    others = {file.relative_to(site.resolve()).parts[0] for file in modules if not _belongs_to(file, source)}
    for requirement in filter(applies, parsed(source.requires)):
        version = installed().versions.get(normalise(requirement.name))
        if not version or not requirement.specifier.contains(version, prereleases=True):
            others.add(str(requirement))
    if others:
        message = f"only the wheel's pack is replayed, and not what else it would install: {listed(sorted(others), 5)}"
        hint = "To try those too, install the wheel in a copy of the environment, and replay there."
        yield Fault("not-replayed", message, hint, str(wheel), severity="warning")


def _belongs_to(file: Path, source: PackSource) -> bool:
    """Return whether a module is in the pack, or is the `__init__.py` of a package around it."""
    is_around = file.name == "__init__.py" and source.folder.is_relative_to(file.parent)
    return is_around or file.is_relative_to(source.folder)
