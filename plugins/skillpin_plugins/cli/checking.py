"""`check` and `schema`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.cli.wheels import check_wheel
from skillpin_plugins.sdk.arguments import Paths, current_pack
from skillpin_plugins.sdk.terminal import JsonOption, escape_controls, get_terminal, pluralize


class Format(StrEnum):
    TEXT = "text"
    GITHUB = "github"


class File(StrEnum):
    FLOW = "flow"
    SKILL = "skill"
    PACK = "pack"
    PROJECT = "project"


def check(
    context: typer.Context,
    paths: Paths = None,
    wheel: Annotated[
        str | None, typer.Option(metavar="DIR", help="Build this pack, and check that its wheel holds all of it.")
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", help="github prints annotations for a pull request.")
    ] = Format.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Find every fault of packs and flows, without running a step."""
    terminal = get_terminal(context)
    if wheel and not Path(wheel).is_dir():
        raise skillpin.CheckError(_no_source(wheel))
    paths = [*(paths or ()), *([wheel] if wheel else ())]
    with terminal.open_project(packs=[wheel] if wheel else [] if paths else current_pack()) as project:
        faults = project.check(*paths)
        faults += check_wheel(project, Path(wheel).resolve()) if wheel else []
        scope = (
            ""
            if paths
            else f" in {pluralize(len(project.skills()), 'skill')} and {pluralize(len(project.flows()), 'flow')}"
        )
    errors = sum(fault.severity == "error" for fault in faults)
    terminal.show_faults(faults)
    found = f"{pluralize(errors, 'error')} and {pluralize(len(faults) - errors, 'warning')}" if faults else "No faults"
    terminal.result("\n".join([*(map(_annotation, faults) if form is Format.GITHUB else ()), f"{found}{scope}."]))
    terminal.finish({}, faults, exit_code=2 if errors else 0)


def _no_source(path: str) -> skillpin.Fault:
    if path.lower().endswith(".whl"):
        message = "this is a built wheel, and --wheel takes the folder to build one from"
    else:
        message = "--wheel takes a folder, and this is none"
    hint = "Give the folder of the pack's pyproject.toml. To compare a built wheel with it: skillpin diff WHEEL FOLDER"
    return skillpin.Fault("wheel-build", message, hint, path)


def _annotation(fault: skillpin.Fault) -> str:
    def escaped(text: object, more: str = "") -> str:
        return "".join(f"%{ord(each):02X}" if each in "%\r\n" + more else each for each in escape_controls(str(text)))

    facts = {"file": fault.file, "line": fault.line, "col": fault.column, "title": fault.code}
    place = ",".join(f"{name}={escaped(value, ':,')}" for name, value in facts.items() if value)
    return f"::{fault.severity} {place}::{escaped((fault.message + chr(10) + fault.hint).strip())}"


def schema(
    context: typer.Context, file: Annotated[File, typer.Argument(help="Which file.")], as_json: JsonOption = False
) -> None:
    """Print the JSON Schema of a file, for completion in editors."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        document = project.schema(file.value)
    terminal.result(json.dumps(document, indent=2))
    terminal.finish(document)
