"""Checks the flows that a project is asked to run, and keeps them for as long as they are known to be current."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.flows.flow import Flow
from skillpin.packs.installed import installed
from skillpin.using import key_of
from skillpin.workspace.leases import Lease
from skillpin.workspace.workspace import StrPath

if TYPE_CHECKING:
    from skillpin.reload.reloader import Reloader


class CheckedFlows:
    """The checked flows of one leased workspace. `reloader` is None unless the project watches its files."""

    def __init__(self, lease: Lease, reloader: Reloader | None) -> None:
        self._workspace = lease.workspace
        self._kept = lease.flows
        self._reloader = reloader

    def get(self, flow: Flow | StrPath) -> Flow:
        """Return a flow, a flow file or a pin, checked in this workspace. Raises `CheckError`."""
        if not isinstance(flow, Flow):
            return self._of_target(flow, may_keep=bool(self._reloader))  # Only a watcher would notice an edit.
        if flow.is_checked and flow.registry is self._workspace.registry and flow.installed is installed():
            return flow
        if flow.use_options:
            return self.of_use(flow.target, flow.use_options)
        return self._of_target(flow.path or flow.target, may_keep=True)

    def of_use(self, pin: str, options: Mapping[str, Any]) -> Flow:
        """Return the flow of one step that makes a call of `use(pin, **options)`. Raises `CheckError`."""
        key = "use", key_of(pin, options)
        if not self._is_kept(key):
            compiler = self._workspace.compiler()
            if not compiler.resolve(pin, Fault):  # Only a command may leave the version out.
                raise CheckError(compiler.faults)
            flow = self._workspace.flow(pin, options=options)
            if has_errors(flow.faults):
                raise CheckError(flow.faults)
            self._kept[key] = flow
        return self._kept[key]

    def _of_target(self, target: StrPath, *, may_keep: bool) -> Flow:
        if self._is_kept(target):
            return self._kept[target]
        flow = self._workspace.flow(target)
        if self._reloader and flow.path:
            self._reloader.track(flow.path, flow.plan.definition.node.document.text, flow.helpers)
        if has_errors(flow.faults):
            raise CheckError(flow.faults)
        flow.prepare()
        if may_keep:
            self._kept[target] = flow
        return flow

    def _is_kept(self, key: object) -> bool:
        """Whether a flow is kept under this key, and nothing has been installed since it was checked."""
        return key in self._kept and self._kept[key].installed is installed()
