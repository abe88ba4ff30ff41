"""The workspace that is serving, and the older ones that runs still hold. A pack is closed with its last holder."""

import asyncio
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from skillpin.flows.flow import Flow
from skillpin.flows.plan import Bound
from skillpin.packs.pack import Pack
from skillpin.workspace.workspace import Workspace


@dataclass(eq=False)
class Lease:
    """`flows` remembers what has been planned in this workspace, and `bound` when a worker began to bind what."""

    workspace: Workspace
    holders: int = 1
    flows: dict[object, Flow] = field(default_factory=dict)
    bound: dict[str, tuple[float, asyncio.Future[Bound]]] = field(default_factory=dict)


class Leases:
    """`dropped` gathers the digests of the packs that were closed, for the store to be rid of."""

    def __init__(self, workspace: Workspace) -> None:
        self.dropped: set[str] = set()
        self.swaps = 0
        self._live = [Lease(workspace)]
        self._lock = threading.Lock()

    @property
    def current(self) -> Workspace:
        return self._live[-1].workspace

    def take(self) -> Lease:
        with self._lock:
            self._live[-1].holders += 1
            return self._live[-1]

    def give_back(self, lease: Lease) -> None:
        with self._lock:
            lease.holders -= 1
            if lease.holders:
                return
            self._live.remove(lease)
            reader = lease.workspace.registry.reader
            is_last = all(each.workspace.registry.reader is not reader for each in self._live)
        self.discard(lease.workspace.registry.loaded())
        if is_last:
            reader.close()

    def swap(self, workspace: Workspace, read: Iterable[Pack] = ()) -> None:
        """`read` are packs that were read for it, and may have been left out."""
        with self._lock:
            old = self._live[-1]
            self._live.append(Lease(workspace))
            self.swaps += 1
        self.give_back(old)
        self.discard(read)

    def discard(self, packs: Iterable[Pack]) -> None:
        """Close those of them that no live workspace has."""
        with self._lock:
            unused = set(packs).difference(*(lease.workspace.registry.loaded() for lease in self._live))
            self.dropped |= {pack.digest for pack in unused}
        for pack in unused:
            pack.close()

    def close(self) -> None:
        for pack in {pack for lease in self._live for pack in lease.workspace.registry.loaded()}:
            pack.close()
        for reader in {lease.workspace.registry.reader for lease in self._live}:
            reader.close()
