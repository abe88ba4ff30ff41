"""Where a pack was found."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from skillpin.faults import Fault


@dataclass(frozen=True)
class PackSource:
    """A folder that holds a pack.yaml, and what is known of it without reading it.

    `package` is the name by which the pack's code imports itself. `version` is the distribution's.
    `record` maps each file that the installer wrote to its SHA-256, where that is known. `is_direct` says that it
    came from a path or a URL. `requires` are the distribution's requirements, and `libraries` the versions in its own
    environment if it is isolated. For a folder that is no pack yet, `build()` gives the files of one, and its faults.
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

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} ({self.folder})" if self.distribution else str(self.folder)
