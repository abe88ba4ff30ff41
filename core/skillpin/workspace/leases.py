"""Keeps a workspace alive for as long as a run uses it, although a reload has replaced it.

A pack is closed when the last workspace that has it is given back.
"""

import asyncio
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from skillpin.flows.flow import Flow
from skillpin.flows.plan import BoundSkill
from skillpin.packs.pack import Pack
from skillpin.workspace.workspace import Workspace


@dataclass(eq=False)
class Lease:
    """One workspace, with the count of those who hold it.

    Attributes:
        flows: A cache of the flows that were compiled in it.
        bound: A cache of the skills that an engine's worker has bound in it, each with the time when that began.
    """

    workspace: Workspace
    holders: int = 1
    flows: dict[object, Flow] = field(default_factory=dict)
    bound: dict[str, tuple[float, asyncio.Future[BoundSkill]]] = field(default_factory=dict)


class Leases:
    """The current workspace, and the older ones that runs still hold.

    Attributes:
        dropped: The digests of the packs that were closed, whose snapshots the store may remove.
        swaps: How often the current workspace was replaced.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.dropped: set[str] = set()
        self.swaps = 0
        self._live = [Lease(workspace)]
        self._lock = threading.Lock()

    @property
    def current(self) -> Workspace:
        """The workspace in which new runs start."""
        return self._live[-1].workspace

    def take(self) -> Lease:
        """Hold the current workspace until `give_back`."""
        with self._lock:
            self._live[-1].holders += 1
            return self._live[-1]

    def give_back(self, lease: Lease) -> None:
        """Stop holding a workspace. If nobody else holds it, close what only it used."""
        with self._lock:
            lease.holders -= 1
            if lease.holders:
                return
            self._live.remove(lease)
            reader = lease.workspace.registry.reader
            is_last = all(other.workspace.registry.reader.kinds is not reader.kinds for other in self._live)
        self.discard(lease.workspace.registry.loaded())
        if is_last:
            reader.close()

    def swap(self, workspace: Workspace, read: Iterable[Pack] = ()) -> None:
        """Make `workspace` the current one. `read` are the packs that were read for it, and may have been left out."""
        with self._lock:
            old = self._live[-1]
            self._live.append(Lease(workspace))
            self.swaps += 1
        self.give_back(old)
        self.discard(read)

    def discard(self, packs: Iterable[Pack]) -> None:
        """Close those of the packs that no live workspace has."""
        with self._lock:
            unused = set(packs).difference(*(lease.workspace.registry.loaded() for lease in self._live))
            self.dropped |= {pack.digest for pack in unused}
        for pack in unused:
            pack.close()

    def close(self) -> None:
        """Close the packs and the kinds of every workspace."""
        for pack in {pack for lease in self._live for pack in lease.workspace.registry.loaded()}:
            pack.close()
        readers = [lease.workspace.registry.reader for lease in self._live]
        for reader in {id(reader.kinds): reader for reader in readers}.values():  # Readers may share their kinds.
            reader.close()
