"""The commands `init`, `new pack`, `new skill` and `new flow`."""

import json
import keyword
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import skillpin
from skillpin_plugins.authoring import python_style, templates
from skillpin_plugins.sdk.arguments import current_pack
from skillpin_plugins.sdk.scaffolding import make_folder, scaffold
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, display_path, get_terminal

Name = Annotated[str, typer.Argument(metavar="NAME", help="Lower-case letters, digits, _ and -.")]
PythonOption = Annotated[bool, typer.Option("--python", help="Write decorated functions in place of YAML.")]
Files = dict[str, str | Path]  # For each path in a pack, its text or a file to copy.


def init(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="[DIR]", help="Where the project goes.")] = ".",
    as_json: JsonOption = False,
    python: PythonOption = False,
) -> None:
    """Start a project with a flow that runs. Files that exist are kept."""
    terminal = get_terminal(context)
    root = Path(folder).absolute()
    files = {root / "skillpin.yaml": templates.SETTINGS}
    make_folder(root / "flows")
    terminal.take_stdout()
    with skillpin.Project(root) as project:
        if python:
            files |= python_style.first_files(project)
        else:
            files[root / "flows/hello.yaml"] = templates.FLOW.replace("NAME", "hello")
        created = scaffold(project, {path: text for path, text in files.items() if not path.exists()})
    first_flow = "flows/hello.py" if python and (root / "flows/hello.py").exists() else "flows/hello.yaml"
    next_command = f"skillpin run {first_flow} -i name=Ada"
    if folder != ".":
        next_command = f"cd {folder}; {next_command}"
    _finish(terminal, created, next_command)


def pack(context: typer.Context, name: Name, as_json: JsonOption = False, python: PythonOption = False) -> None:
    """A pack with one skill, as a distribution that pip can install."""
    terminal = get_terminal(context)
    _validate_name(name)
    package = f"skillpin_{name.replace('-', '_').strip('_')}_pack"
    pyproject = templates.PYPROJECT.format(name=name, package=package, distribution=package.replace("_", "-"))
    pack_files: Files = {"__init__.py": "", "pack.yaml": templates.PACK.format(name=_yaml_scalar(name))}
    if python:
        pack_files["hello.py"] = python_style.skill_module("hello")
    else:
        pack_files |= _skill_from_template("hello")
    with terminal.open_project() as project:
        for other in project.packs():
            if other.name == name and (name == "std" or other.source.origin == "working"):
                raise _refusal("exists", f'there is already a pack "{name}"', "Choose another name.")
        root = project.folder_for("packs") / name
        files = {root / "src" / package / path: content for path, content in pack_files.items()}
        created = scaffold(project, {root / "pyproject.toml": pyproject, **files})
        if python:
            created += python_style.write_contracts(project, root)
    _finish(terminal, created, f"skillpin run {name}/hello -i name=Ada")


def skill(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="[PACK/]NAME", help="The pack may be left out where it is clear.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE.py:FUNCTION", help="Write the contract from this function.")
    ] = None,
    as_json: JsonOption = False,
    python: PythonOption = False,
) -> None:
    """A skill in a working pack."""
    terminal = get_terminal(context)
    pack_name, _, skill_name = name.rpartition("/")
    file, _, function = (source or "").rpartition(":")
    if source and not (file.endswith(".py") and os.path.isfile(file)):
        message = f'"{source}" does not name a Python file and a function'
        raise _refusal("missing-file", message, "Write --from file.py:function.")
    if source and python:
        hint = f"Put `@skillpin.skill` above {function}() in {file}. `skillpin run {source}` then runs it."
        raise _refusal("usage", "--from writes a skill.yaml, and a decorated function needs none", hint)
    source_file = Path(file).resolve()
    with terminal.open_project(packs=current_pack()) as project:
        owner = _choose_pack(project, pack_name, near=source_file)
        _validate_name(skill_name)
        if any(pin.skill == skill_name for pin in owner.skills):
            raise _refusal("exists", f'pack "{owner.name}" already has a skill "{skill_name}"', "Choose another name.")
        next_command = f"skillpin show {owner.name}/{skill_name}"
        if python:
            existing = {display_path(owner.source.folder / path) for path in owner.files}
            written = python_style.add_skill(project, owner, skill_name)
            created = [path for path in written if path not in existing]
            _finish(terminal, created, next_command, changed=[path for path in written if path in existing])
        if owner.source.module:
            message = f'pack "{owner.name}" is one file, so it cannot hold a skill.yaml'
            raise _refusal("usage", message, "Add --python, which appends a decorated function to that file.")
        if source:
            files = _skill_from_function(owner, skill_name, source_file, function)
        else:
            files = _skill_from_template(skill_name)
        created = scaffold(project, {owner.source.folder / path: content for path, content in files.items()})
    _finish(terminal, created, next_command)


def flow(context: typer.Context, name: Name, as_json: JsonOption = False, python: PythonOption = False) -> None:
    """A flow that runs."""
    terminal = get_terminal(context)
    name = name.removesuffix(".py" if python else ".yaml")
    _validate_name(name)
    with terminal.open_project() as project:
        path = project.folder_for("flows") / f"{name}.yaml"
        text = templates.FLOW.replace("NAME", _yaml_scalar(name))
        if python:
            if path.exists():
                raise _refusal("exists", f'there is already a flow "{name}"', "Choose another name.")
            path, text = path.with_suffix(".py"), python_style.flow_module(name)
        created = scaffold(project, {path: text})
    _finish(terminal, created, f"skillpin dev {display_path(path)}")


def _skill_from_template(name: str) -> Files:
    function = name.replace("-", "_")
    if not function.isidentifier() or keyword.iskeyword(function):
        function = f"skill_{function}"
    return {
        f"{name}/skill.yaml": templates.SKILL.format(name=_yaml_scalar(name), function=function),
        f"{name}/{function}.py": templates.CODE.format(function=function),
    }


def _skill_from_function(owner: skillpin.Pack, name: str, file: Path, function: str) -> Files:
    """Return the files of a skill for a function. A file from outside the pack is copied into it."""
    from skillpin_plugins.python.authoring import contract_for

    pack_folder = owner.source.folder
    copies: Files = {}
    if file.is_relative_to(pack_folder):
        contract = contract_for(pack_folder, owner.source.package, file, function)
        path_from_skill = Path(os.path.relpath(file, pack_folder / name)).as_posix()
    else:
        contract = contract_for(file.parent, None, file, function)
        path_from_skill = file.name
        copies[f"{name}/{file.name}"] = file
    reference = _yaml_scalar(f"{path_from_skill}:{function}")
    header = f"name: {_yaml_scalar(name)}\nversion: 0.1.0\npython: {reference}\n"
    return {f"{name}/skill.yaml": header + contract, **copies}


def _choose_pack(project: skillpin.Project, name: str, *, near: Path) -> skillpin.Pack:
    """Return the working pack of that name.

    Without a name, return the one that holds `near` or the current folder, or else the only one. A one-file
    pack is the only one if there is no folder pack.
    """
    working = [pack for pack in project.packs() if pack.source.origin == "working"]
    if name:
        candidates = [pack for pack in working if pack.name == name]
        message = f'there is no working pack "{name}"'
    else:
        places = (near, Path.cwd())
        around = [pack for pack in working if any(place.is_relative_to(pack.source.path) for place in places)]
        candidates = around[:1] or [pack for pack in working if not pack.source.module] or working
        message = "it is not clear which pack the skill is for"
    if len(candidates) == 1:
        return candidates[0]
    if working:
        hint = f"Write PACK/NAME, with one of: {', '.join(pack.name for pack in working)}."
    else:
        hint = "Make one with `skillpin new pack NAME`."
    raise _refusal("unknown-pack", message, hint)


def _finish(terminal: Terminal, created: list[str], next_command: str, *, changed: Sequence[str] = ()) -> NoReturn:
    lines = [*(f"created {path}" for path in created), *(f"changed {path}" for path in changed)]
    terminal.result("\n".join(lines) or "The project is already there.")
    if not terminal.as_json:
        terminal.message(f"Next: {next_command}")
    terminal.finish({"created": created, "changed": changed} if changed else {"created": created})


def _validate_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]*", name):
        raise _refusal("bad-name", f'"{name}" is not a valid name', "Use lower-case letters, digits, _ and -.")


def _yaml_scalar(text: str) -> str:
    """Quote a text if YAML would read it as something else."""
    is_plain = re.fullmatch(r"[A-Za-z_.][\w./:-]*", text) and text not in ("null", "true", "false")
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _refusal(code: str, message: str, hint: str) -> skillpin.CheckError:
    return skillpin.CheckError(skillpin.Fault(code, message, hint))
