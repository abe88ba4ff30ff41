"""Where a pack was found."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from skillpin.faults import Fault


@dataclass(frozen=True)
class PackSource:
    """Where a pack is, and what is known of it without reading it.

    Attributes:
        name: The pack's name.
        folder: The folder that holds its pack.yaml.
        origin: `working` for one that may be edited, `released` for an installed one, `locked` for one in the store.
        package: The name by which the pack's code imports itself.
        distribution: The name of the distribution that it is installed from.
        version: That distribution's version.
        record: The SHA-256 of each file that the installer wrote, where that is known.
        faults: Why it cannot be read.
        is_direct: It was installed from a path or a URL.
        requires: The distribution's requirements.
        libraries: The versions in its own environment, if it is isolated.
        build: For a folder that is no pack itself: gives the files of a pack that stands for it, and their faults.
        needs: Set if it is isolated only to keep its locked libraries. Its environment then gets these requirements
            and what they need on this platform, at the versions in `libraries`.
        module: For a pack that is one Python file: that file's name in `folder`.
        has_pack_file: If not, its snapshot gets a pack.yaml that is made from its name and its version.
    """

    name: str
    folder: Path
    origin: Literal["working", "released", "locked"] = "working"
    package: str | None = None
    distribution: str | None = None
    version: str | None = None
    record: Mapping[str, str] | None = field(default=None, compare=False, repr=False)
    faults: tuple[Fault, ...] = ()
    is_direct: bool = False
    requires: tuple[str, ...] = ()
    libraries: dict[str, str] | None = None
    build: Callable[[], tuple[Mapping[str, bytes], Iterable[Fault]]] | None = field(default=None, compare=False)
    needs: tuple[str, ...] | None = field(default=None, kw_only=True)
    module: str | None = field(default=None, kw_only=True)
    has_pack_file: bool = field(default=True, kw_only=True)

    @property
    def path(self) -> Path:
        """The pack's own folder, or its one file."""
        return self.folder / self.module if self.module else self.folder

    @property
    def places(self) -> tuple[Path, ...]:
        """Its `path` and, for a one-file pack, the contracts file beside it, which need not exist."""
        return (self.path, self.path.with_suffix(".contracts.json")) if self.module else (self.folder,)

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} ({self.path})" if self.distribution else str(self.path)
