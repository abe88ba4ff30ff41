"""Describes the pack in the folder or the wheel of `--with`, which is run without being installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import Distribution, distributions
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.discovery import installed_pack, package_of, packs_in
from skillpin.packs.source import PackSource
from skillpin.replay.untried import Untried, in_folder, in_wheel
from skillpin.versions.diffing import unpacked
from skillpin.workspace.workspace import Workspace


@contextmanager
def candidate_pack(workspace: Workspace, path: Path, untried: list[Untried]) -> Iterator[PackSource]:
    """Give the source of the one pack at `path`, and add to `untried` what else it would install.

    It counts as a working pack, and so outranks the lock.
    """
    with unpacked(path) as folder:
        sources = packs_in(folder)
        if len(sources) != 1:
            message = "there are several packs here" if sources else "there is no pack here"
            raise CheckError(
                Fault("missing-pack", message, "Give a pin, a wheel, or the folder of one pack.", str(path))
            )
        source = sources[0]
        if source.name in workspace.settings.isolated:
            source = workspace.store.environments_for(source.name).install(
                source.name, str(path.resolve()), refresh=True
            )
        elif folder != path:
            source = _as_if_installed(source, folder)
            untried += in_wheel(source, folder, _installed_release(source, workspace))
        else:
            source = _under_installed_name(source, workspace)
            untried += in_folder(source, folder, _installed_release(source, workspace))
        yield replace(source, origin="working")


def _as_if_installed(source: PackSource, site: Path) -> PackSource:
    """Return a wheel's pack with the package name and the requirements that its metadata gives."""
    for distribution in distributions(path=[str(site)]):
        for point in distribution.entry_points.select(group="skillpin.packs", name=source.name):
            return installed_pack(point, [str(source.path).removesuffix(".py")])
    return source


def _under_installed_name(source: PackSource, workspace: Workspace) -> PackSource:
    """Return a folder's pack under the package name of its installed copy. Its own imports must not reach that copy."""
    for point in workspace.points:
        if point.group == "skillpin.packs" and point.name == source.name:
            return replace(source, package=package_of(point))
    return source


def _installed_release(source: PackSource, workspace: Workspace) -> Distribution | None:
    points = (point for point in workspace.points if point.group == "skillpin.packs" and point.name == source.name)
    return next((point.dist for point in points), None)
