"""The interface between the core and the plugin that gives isolated packs environments of their own."""

import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs import installers
from skillpin.packs.discovery import current_locations, installed_pack, package_of
from skillpin.packs.source import PackSource

ENVIRONMENTS = "envs"  # In the state folder.
_USERS = "snapshots"  # In an environment: an empty file for each snapshot that has used it, named by its digest.


class Environments(ABC):
    """Makes Python environments for isolated packs. A plugin returns one from `skillpin_environment`."""

    @abstractmethod
    def install(self, name: str, requirement: str, *, refresh: bool = False) -> PackSource:
        """Install what `isolate:` names for the pack `name`, and return the pack with its `libraries`.

        A requirement is resolved once, and again only with `refresh`. Raises `CheckError`.
        """

    @abstractmethod
    def python(self, source: PackSource, digest: str, *, is_compiled: bool, find_links: Sequence[str] = ()) -> Path:
        """Return an interpreter that has exactly the `libraries` of the snapshot `digest`. Raises `CheckError`.

        Args:
            source: Where the pack came from. If it has `needs`, those decide which of the libraries are installed.
            digest: The snapshot that will run there.
            is_compiled: Whether the pack has extension modules. Only then must the pack itself be installed too.
            find_links: Folders or addresses with more wheels.
        """


class EnvironmentHost:
    """What a project lends to `Environments`: a place for them that `gc` knows, and the user's installers.

    Attributes:
        root: The project's folder.
        folder: Holds a folder for each environment. It may not exist yet.
    """

    def __init__(self, root: Path, state_folder: StateFolder) -> None:
        self.root = root
        self.folder = state_folder.path / ENVIRONMENTS
        self._state_folder = state_folder

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a new path at which to build an environment. It is deleted afterwards, unless it was committed.

        An `OSError` in the block becomes the fault `unwritable`.
        """
        draft = self._state_folder.live / f"draft-{secrets.token_hex(4)}"
        try:
            with self._state_folder.writing():
                yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def commit(self, draft: Path, key: str) -> Path:
        """Move a draft to `folder / key`, unless an environment is already there, and return that path."""
        environment = self.folder / key
        self.folder.mkdir(exist_ok=True)
        with self._state_folder.exclusively("store"):
            if not environment.exists():
                draft.rename(environment)
        return environment

    def keep(self, environment: Path, digest: str) -> None:
        """Keep `gc` from deleting an environment for as long as it keeps the snapshot `digest`."""
        with self._state_folder.writing():
            (environment / _USERS).mkdir(exist_ok=True)
            (environment / _USERS / digest).touch()

    def find_pack(self, name: str, site_packages: Path, python: Path) -> PackSource:
        """Return the pack `name` as it is installed in an environment, without its `libraries`. Raises `CheckError`."""
        installed = distributions(path=[str(site_packages)])
        points = [point for found in installed for point in found.entry_points.select(group="skillpin.packs")]
        point = next((point for point in points if point.name == name), None)
        if not point or not point.dist:
            names = ", ".join(other.name for other in points) or "no pack"
            hint = f"It has: {names}. Under `isolate:`, the key is the pack's name."
            raise CheckError(Fault("missing-pack", f'what `isolate:` installs has no pack "{name}"', hint))
        usual_location = str(site_packages.joinpath(*package_of(point).split(".")))
        return installed_pack(point, current_locations([point], python).get(name, [usual_location]))

    def find_uv(self) -> str | None:
        """Return the path of uv, if it is installed."""
        return installers.find_uv()

    def find_pip(self) -> list[str] | None:
        """Return the command that runs pip, if there is one."""
        return installers.find_pip()

    def run(self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> str:
        """Run an installer in the project's folder, with more environment variables, and return what it prints.

        Raises:
            subprocess.SubprocessError: It failed. The message is the end of its output, without any password.
        """
        return installers.run(command, self.root, variables)


def unused_environments(state_folder: StateFolder, kept_digests: set[str]) -> list[Path]:
    """Return the environments that none of these snapshots has used."""
    return [
        environment
        for environment in (state_folder.path / ENVIRONMENTS).glob("*/")
        if kept_digests.isdisjoint(user.name for user in environment.glob(f"{_USERS}/*"))
    ]
