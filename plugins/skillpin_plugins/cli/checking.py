"""The commands `check` and `schema`."""

import json
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk.arguments import Paths, current_pack
from skillpin_plugins.sdk.terminal import (
    JsonOption,
    display_path,
    escape_controls,
    exit_code_for,
    get_terminal,
    pluralize,
)


class Format(StrEnum):
    """The values of `check --format`."""

    TEXT = "text"
    GITHUB = "github"


class File(StrEnum):
    """The kinds of file that have a schema."""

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
    fix: Annotated[
        bool, typer.Option("--fix", help="First write what the functions say to contracts.json and skill.yaml.")
    ] = False,
    output_format: Annotated[
        Format, typer.Option("--format", help="github prints annotations for a pull request.")
    ] = Format.TEXT,
    as_json: JsonOption = False,
) -> None:
    """Find every fault of packs and flows, without running a step."""
    terminal = get_terminal(context)
    targets = list(paths or ())
    extra_packs = []
    if wheel:
        if not Path(wheel).is_dir():
            raise skillpin.CheckError(_not_a_folder(wheel))
        targets.append(wheel)
        extra_packs = [wheel]
    elif not targets:
        extra_packs = current_pack()

    with terminal.open_project(packs=extra_packs) as project:
        fixed = project.fix(*targets) if fix else None
        faults = list(dict.fromkeys([*(fixed.faults if fixed else ()), *project.check(*targets)]))
        if wheel:
            from skillpin_plugins.cli.wheels import check_wheel

            faults += check_wheel(project, Path(wheel).resolve())
        summary = _count_faults(faults)
        if not targets:
            summary += f" in {pluralize(len(project.skills()), 'skill')} and {pluralize(len(project.flows()), 'flow')}"

    for line in _describe_fixes(fixed.data) if fixed else ():
        terminal.result(line)
    terminal.show_faults(faults)
    if output_format is Format.GITHUB:
        for fault in faults:
            terminal.result(_github_annotation(fault))
    terminal.result(f"{summary}.")
    terminal.finish({"fixed": fixed.data} if fixed else {}, faults, exit_code=exit_code_for(faults))


def schema(
    context: typer.Context, file: Annotated[File, typer.Argument(help="Which file.")], as_json: JsonOption = False
) -> None:
    """Print the JSON Schema of a file, for completion in editors."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        document = project.schema(file.value)
    terminal.result(json.dumps(document, indent=2))
    terminal.finish(document)


def _describe_fixes(fixed: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines that say what `--fix` wrote, and which bumps that needs."""
    for file in fixed["files"]:
        yield f"Wrote {display_path(file)}."
    for skill in fixed["skills"]:
        if skill["changes"]:
            needs = "may need a major bump" if skill["bump"] == "unknown" else f"needs a {skill['bump']} bump"
            if skill["version"]:
                needs += f", to {skill['version']} if that version is in use"
            yield f"{skill['pin']} {needs}:"
            yield from (f"  {change}" for change in skill["changes"])


def _not_a_folder(path: str) -> skillpin.Fault:
    if path.lower().endswith(".whl"):
        message = "this is a built wheel, and --wheel takes the folder to build one from"
    else:
        message = "--wheel takes a folder, and this is none"
    hint = "Give the folder of the pack's pyproject.toml. To compare a built wheel with it: skillpin diff WHEEL FOLDER"
    return skillpin.Fault("wheel-build", message, hint, path)


def _count_faults(faults: list[skillpin.Fault]) -> str:
    if not faults:
        return "No faults"
    errors = sum(fault.severity == "error" for fault in faults)
    return f"{pluralize(errors, 'error')} and {pluralize(len(faults) - errors, 'warning')}"


def _github_annotation(fault: skillpin.Fault) -> str:
    """Format a fault as a workflow command of GitHub Actions."""
    properties = {"file": fault.file, "line": fault.line, "col": fault.column, "title": fault.code}
    place = ",".join(f"{name}={_percent_encode(str(value), also=':,')}" for name, value in properties.items() if value)
    text = f"{fault.message}\n{fault.hint}".strip()
    return f"::{fault.severity} {place}::{_percent_encode(text)}"


def _percent_encode(text: str, *, also: str = "") -> str:
    """Encode the characters that would end a workflow command, and those in `also`."""
    encodings = {ord(character): f"%{ord(character):02X}" for character in "%\r\n" + also}
    return escape_controls(text).translate(encodings)
