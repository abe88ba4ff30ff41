"""The hooks by which a plugin extends skillpin.

A plugin is a module or an object whose functions have these names and are marked with `skillpin.hookimpl`. An entry
point in the group `skillpin.plugins` names it. pluggy calls the hooks, so `tryfirst`, `trylast` and `wrapper=True`
work, and a function may leave out the arguments that it does not need. No hook may be async.

An exception in a hook becomes a fault that names the plugin, and the other plugins still run.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    import typer

    from skillpin.engines.engine import Engine
    from skillpin.faults import Fault
    from skillpin.file_store.storage import FileStorage
    from skillpin.flows.flow import Flow
    from skillpin.journal import Journal, StateFolder
    from skillpin.journal.topics import Topics
    from skillpin.packs.environments import EnvironmentHost, Environments
    from skillpin.packs.extensions import Key, Middleware
    from skillpin.packs.kinds import Kind
    from skillpin.packs.pack import Skill
    from skillpin.packs.source import PackSource
    from skillpin.plugins import Plugins
    from skillpin.project import Project
    from skillpin.records import Event
    from skillpin.tools import Tool

hookspec = pluggy.HookspecMarker("skillpin")
"""Marks a function as the definition of a new hook. See `skillpin_hookspecs`."""
hookimpl = pluggy.HookimplMarker("skillpin")
"""Marks a function as a plugin's implementation of the hook with the same name."""


@hookspec
def skillpin_hookspecs() -> Iterable[object]:
    """Return modules or classes whose functions, marked with `skillpin.hookspec`, are new hooks.

    Called once, when the plugins are loaded. Call such a hook with `project.plugins.call`.
    """
    raise NotImplementedError


@hookspec
def skillpin_sections() -> Mapping[str, dict[str, Any]]:
    """Return keys that skillpin.yaml may have, each with its JSON Schema.

    Called before that file is read. If several plugins give the same key, the `properties` of its schemas are merged.
    """
    raise NotImplementedError


@hookspec
def skillpin_keys() -> Iterable[Key]:
    """Return keys that a flow, a step, a skill or a pack may have. Called once for a project."""
    raise NotImplementedError


@hookspec
def skillpin_kinds(root: Path, settings: Mapping[str, Any], topics: Topics) -> Iterable[Kind]:
    """Return kinds of skill.

    Called when a project opens, and again when a plugin's section changes. `settings` is the content of skillpin.yaml.
    """
    raise NotImplementedError


@hookspec
def skillpin_packs(root: Path, settings: Mapping[str, Any]) -> Iterable[PackSource]:
    """Return packs beyond the installed ones and those in the project's folders. Called whenever packs are sought."""
    raise NotImplementedError


@hookspec
def skillpin_environment(host: EnvironmentHost) -> Environments | None:
    """Return what makes environments for isolated packs.

    Called whenever such a pack needs one. A failure, no answer or a second answer refuses the pack. So to replace the
    built-in plugin `isolate`, switch it off.
    """
    raise NotImplementedError


@hookspec
def skillpin_check(flow: Flow) -> Iterable[Fault]:
    """Return more faults of a flow, or of a skill that is run alone.

    Called by `check` and before a run. An error refuses the run.
    """
    raise NotImplementedError


@hookspec
def skillpin_middleware(skill: Skill) -> Middleware | None:
    """Return an `async (call, call_next)` function to wrap each attempt of this skill, or None.

    Called when a flow that uses the skill is checked, not for each call. The first plugin's wrapper is the outermost.
    A failure refuses the run, so that no skill runs without a wrapper that was meant to guard it.
    """
    raise NotImplementedError


@hookspec
def skillpin_journal(root: Path, state_folder: StateFolder, settings: Mapping[str, Any]) -> Journal | None:
    """Return a journal in which to store the project's runs, or None to leave that to another plugin.

    Called when a project opens. The first answer is used, and the built-in SQLite journal comes last. So do not
    connect until the journal is used. A failure refuses the project.
    """
    raise NotImplementedError


@hookspec
def skillpin_file_storage(url: str, settings: Mapping[str, Any]) -> FileStorage | None:
    """Return the storage at `url`, which is `files.url` in skillpin.yaml, or None if that is not this plugin's sort.

    Called when a project opens, so do not connect until the storage is used. A failure refuses the project.
    """
    raise NotImplementedError


@hookspec
def skillpin_engine(root: Path, settings: Mapping[str, Any]) -> Engine | None:
    """Return the engine for the project's runs, if the settings name this plugin's.

    Called when a project opens. A failure, or a second engine, refuses the project.
    """
    raise NotImplementedError


@hookspec
def skillpin_tools(project: Project, patterns: Sequence[str]) -> list[Tool] | None:
    """Return the functions for a call of `Project.tools`. It is not public, and may change."""
    raise NotImplementedError


@hookspec
def skillpin_project_opened(project: Project) -> None:
    """Act on a project that has just opened."""


@hookspec
def skillpin_project_closing(project: Project) -> None:
    """Release what the plugin holds for a project. The project can still be used during this call."""


@hookspec
def skillpin_commands(app: typer.Typer, plugins: Plugins) -> None:
    """Add commands to `skillpin`. Called on every start, so import heavy libraries inside the command.

    With `plugins`, a group of commands can call a hook of its own for its subcommands.
    """


@hookspec
def skillpin_observe(event: Event) -> None:
    """Receive an event of a run or a reload.

    Each plugin is called in the order of the events, on a thread of its own. A failure is logged and changes nothing.
    """
