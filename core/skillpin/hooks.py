"""Every way in which a plugin can extend skillpin.

A plugin is a module or an object with functions of these names, marked with `skillpin.hookimpl`, and named by an entry
point in the group `skillpin.plugins`. It may leave out arguments that it does not need. No hook may be async.
If a hook raises, that becomes a fault which names the plugin, and the other plugins carry on.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    import typer

    from skillpin.engines.engine import Engine
    from skillpin.faults import Fault
    from skillpin.flows.flow import Flow
    from skillpin.journal.topics import Topics
    from skillpin.packs.kinds import Kind
    from skillpin.packs.source import PackSource
    from skillpin.records import Event

hookspec = pluggy.HookspecMarker("skillpin")
hookimpl = pluggy.HookimplMarker("skillpin")


@hookspec
def skillpin_sections() -> Mapping[str, dict[str, Any]]:
    """Keys that skillpin.yaml may have, each with its JSON Schema. Called before that file is read."""
    raise NotImplementedError


@hookspec
def skillpin_kinds(root: Path, settings: Mapping[str, Any], topics: Topics) -> Iterable[Kind]:
    """Kinds of skill. Called once for a project, with the content of its skillpin.yaml, and when a section changes."""
    raise NotImplementedError


@hookspec
def skillpin_packs(root: Path, settings: Mapping[str, Any]) -> Iterable[PackSource]:
    """Packs beyond the installed ones and those in the project's folders. Called whenever packs are looked for."""
    raise NotImplementedError


@hookspec
def skillpin_check(flow: Flow) -> Iterable[Fault]:
    """More faults of a flow, or of a skill that is run alone. Called by `check` and before a run; errors refuse it."""
    raise NotImplementedError


@hookspec
def skillpin_engine(root: Path, settings: Mapping[str, Any]) -> Engine | None:
    """Where the project's runs go, if its settings name this plugin's engine. Called once; a failure refuses it."""
    raise NotImplementedError


@hookspec
def skillpin_commands(app: typer.Typer) -> None:
    """Add commands to `skillpin`. Called on every start, so import heavy libraries inside the command."""


@hookspec
def skillpin_observe(event: Event) -> None:
    """A run or a reload has news. Called in order, on a thread of its own; a failure is logged and changes nothing."""
