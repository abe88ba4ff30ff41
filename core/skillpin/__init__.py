"""Versioned skill packs: pip install a pack, edit a skill while it serves, pin versions per flow.

These names, and those of `skillpin.journal` and `skillpin.state`, are the whole public API of the core.
Each is imported on first use, so a pack that needs only `Context` or `SkillError` pays for nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillpin.api import run
    from skillpin.comparing import Difference, compare
    from skillpin.config import Config
    from skillpin.context import Context
    from skillpin.decorator import skill
    from skillpin.engines.driver import Conductor, WorkflowDriver
    from skillpin.engines.engine import Engine
    from skillpin.errors import CheckError, SkillError, SkillpinError
    from skillpin.execution.canaries import Canary
    from skillpin.faults import Fault
    from skillpin.file_store.files import Files
    from skillpin.file_store.storage import FileStorage, StoredObject
    from skillpin.files.file import File, FileWriter
    from skillpin.flows.flow import Flow
    from skillpin.flows.schedule import Schedule
    from skillpin.flows.trigger import Trigger
    from skillpin.hooks import hookimpl, hookspec
    from skillpin.journal.topics import Topics
    from skillpin.packs.contracts import DerivedContract
    from skillpin.packs.controls import Example
    from skillpin.packs.effects import Effects
    from skillpin.packs.environments import EnvironmentHost, Environments
    from skillpin.packs.extensions import CallNext, Key, Middleware, SkillCall, skippable
    from skillpin.packs.kinds import Attempt, Implementation, Kind
    from skillpin.packs.pack import Pack, Skill
    from skillpin.packs.provided import Needs, Provided
    from skillpin.packs.source import PackSource
    from skillpin.pins import Pin
    from skillpin.plugins import Plugins
    from skillpin.project import Project
    from skillpin.records import Event, Run, RunError
    from skillpin.recovery import InterruptedRun, Recovery
    from skillpin.resources import resource
    from skillpin.schemas.compatibility import Misfit, misfits
    from skillpin.schemas.fields import Fields
    from skillpin.schemas.validation import compile_schema
    from skillpin.tools import Tool
    from skillpin.using import UseOptions, flow, use
    from skillpin.versions.report import Report
    from skillpin.yaml.durations import parse_duration
    from skillpin.yaml.loader import load_yaml

_HOMES = {
    # For running flows
    "run": "api",
    "Project": "project",
    "Flow": "flows.flow",
    "Run": "records",
    "Files": "file_store.files",
    "Report": "versions.report",
    "Tool": "tools",
    "Fault": "faults",
    "SkillpinError": "errors",
    "CheckError": "errors",
    "RunError": "records",
    # For writing skills
    "skill": "decorator",
    "Context": "context",
    "SkillError": "errors",
    "File": "files.file",
    "FileWriter": "files.file",
    "Config": "config",
    "resource": "resources",
    # For writing flows
    "flow": "using",
    "use": "using",
    "UseOptions": "using",
    # For writing plugins
    "hookimpl": "hooks",
    "hookspec": "hooks",
    "Key": "packs.extensions",
    "SkillCall": "packs.extensions",
    "Middleware": "packs.extensions",
    "CallNext": "packs.extensions",
    "skippable": "packs.extensions",
    "Plugins": "plugins",
    "Kind": "packs.kinds",
    "Implementation": "packs.kinds",
    "DerivedContract": "packs.contracts",
    "Attempt": "packs.kinds",
    "Pack": "packs.pack",
    "PackSource": "packs.source",
    "Provided": "packs.provided",
    "Needs": "packs.provided",
    "Skill": "packs.pack",
    "Pin": "pins",
    "Example": "packs.controls",
    "Schedule": "flows.schedule",
    "Trigger": "flows.trigger",
    "Misfit": "schemas.compatibility",
    "Fields": "schemas.fields",
    "Event": "records",
    "FileStorage": "file_store.storage",
    "StoredObject": "file_store.storage",
    "Engine": "engines.engine",
    "Environments": "packs.environments",
    "EnvironmentHost": "packs.environments",
    "WorkflowDriver": "engines.driver",
    "Conductor": "engines.driver",
    "Topics": "journal.topics",
    "InterruptedRun": "recovery",
    "Recovery": "recovery",
    "Canary": "execution.canaries",
    "Effects": "packs.effects",
    "Difference": "comparing",
    "compare": "comparing",
    "compile_schema": "schemas.validation",
    "load_yaml": "yaml.loader",
    "misfits": "schemas.compatibility",
    "parse_duration": "yaml.durations",
}
__all__ = [
    "Attempt",
    "CallNext",
    "Canary",
    "CheckError",
    "Conductor",
    "Config",
    "Context",
    "DerivedContract",
    "Difference",
    "Effects",
    "Engine",
    "EnvironmentHost",
    "Environments",
    "Event",
    "Example",
    "Fault",
    "Fields",
    "File",
    "FileStorage",
    "FileWriter",
    "Files",
    "Flow",
    "Implementation",
    "InterruptedRun",
    "Key",
    "Kind",
    "Middleware",
    "Misfit",
    "Needs",
    "Pack",
    "PackSource",
    "Pin",
    "Plugins",
    "Project",
    "Provided",
    "Recovery",
    "Report",
    "Run",
    "RunError",
    "Schedule",
    "Skill",
    "SkillCall",
    "SkillError",
    "SkillpinError",
    "StoredObject",
    "Tool",
    "Topics",
    "Trigger",
    "UseOptions",
    "WorkflowDriver",
    "compare",
    "compile_schema",
    "flow",
    "hookimpl",
    "hookspec",
    "load_yaml",
    "misfits",
    "parse_duration",
    "resource",
    "run",
    "skill",
    "skippable",
    "use",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'skillpin' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"skillpin.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
