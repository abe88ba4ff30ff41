"""`init` and `new`."""

import json
import keyword
import os
import re
import shutil
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.authoring import templates
from skillpin_plugins.sdk.arguments import current_pack
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, display_path, get_terminal

Name = Annotated[str, typer.Argument(metavar="NAME", help="Lower-case letters, digits, _ and -.")]
_SCHEMAS = {"skillpin.yaml": "project", "pack.yaml": "pack", "skill.yaml": "skill"}


def init(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="[DIR]", help="Where the project goes.")] = ".",
    as_json: JsonOption = False,
) -> None:
    """Start a project with a flow that runs. Files that exist are kept."""
    terminal, root = get_terminal(context), Path(folder).absolute()
    files = {
        root / "skillpin.yaml": templates.SETTINGS,
        root / "flows/hello.yaml": templates.FLOW.replace("NAME", "hello"),
    }
    _write({root / "flows": None})
    terminal.take_stdout()
    with skillpin.Project(root) as project:
        created = scaffold(project, {path: text for path, text in files.items() if not path.exists()})
    _done(terminal, created, f"{'' if folder == '.' else f'cd {folder}; '}skillpin run flows/hello.yaml -i name=Ada")


def pack(context: typer.Context, name: Name, as_json: JsonOption = False) -> None:
    """A pack with one skill, as a distribution that pip can install."""
    terminal = get_terminal(context)
    package = f"skillpin_{_valid(name).replace('-', '_').strip('_')}_pack"
    with terminal.open_project() as project:
        if any(each.name == name and (name == "std" or each.source.origin == "working") for each in project.packs()):
            raise _refusal("exists", f'there is already a pack "{name}"', "Choose another name.")
        root = project.folder_for("packs") / name
        recipe = templates.PYPROJECT.format(name=name, package=package, distribution=package.replace("_", "-"))
        files = {"__init__.py": "", "pack.yaml": templates.PACK.format(name=_scalar(name)), **_skill_files("hello")}
        created = scaffold(
            project, {root / "pyproject.toml": recipe, **{root / "src" / package / k: v for k, v in files.items()}}
        )
    _done(terminal, created, f"skillpin run {name}/hello -i name=Ada")


def skill(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="[PACK/]NAME", help="The pack may be left out where it is clear.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="FILE.py:FUNCTION", help="Write the contract from this function.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """A skill in a working pack."""
    terminal = get_terminal(context)
    owner, _, name = name.rpartition("/")
    file, _, function = (source or "").rpartition(":")
    if source and not (file.endswith(".py") and os.path.isfile(file)):
        raise _refusal(
            "missing-file", f'"{source}" does not name a Python file and a function', "Write --from file.py:function."
        )
    with terminal.open_project(packs=current_pack()) as project:
        home = _pack_for(project, owner, Path(file).resolve())
        if any(pin.skill == _valid(name) for pin in home.skills):
            raise _refusal("exists", f'pack "{home.name}" already has a skill "{name}"', "Choose another name.")
        files = (
            _from_function(home, _valid(name), Path(file).resolve(), function) if source else _skill_files(_valid(name))
        )
        created = scaffold(project, {home.source.folder / path: text for path, text in files.items()})
    _done(terminal, created, f"skillpin show {home.name}/{name}")


def flow(context: typer.Context, name: Name, as_json: JsonOption = False) -> None:
    """A flow that runs."""
    terminal = get_terminal(context)
    name = _valid(name.removesuffix(".yaml"))
    with terminal.open_project() as project:
        path = project.folder_for("flows") / f"{name}.yaml"
        created = scaffold(project, {path: templates.FLOW.replace("NAME", _scalar(name))})
    _done(terminal, created, f"skillpin dev {display_path(path)}")


def _skill_files(name: str) -> dict[str, Any]:
    function = name.replace("-", "_")
    function = function if function.isidentifier() and not keyword.iskeyword(function) else f"skill_{function}"
    contract = templates.SKILL.format(name=_scalar(name), function=function)
    return {f"{name}/skill.yaml": contract, f"{name}/{function}.py": templates.CODE.format(function=function)}


def _from_function(home: skillpin.Pack, name: str, file: Path, function: str) -> dict[str, Any]:
    """A file in the pack stays where it is. Any other is copied into the skill's folder."""
    from skillpin_plugins.python.authoring import contract_for

    is_inside = file.is_relative_to(home.source.folder)
    contract = contract_for(
        home.source.folder if is_inside else file.parent, home.source.package if is_inside else None, file, function
    )
    path = Path(os.path.relpath(file, home.source.folder / name)).as_posix() if is_inside else file.name
    head = f"name: {_scalar(name)}\nversion: 0.1.0\npython: {_scalar(f'{path}:{function}')}\n"
    return {f"{name}/skill.yaml": head + contract, **({} if is_inside else {f"{name}/{file.name}": file})}


def _pack_for(project: skillpin.Project, name: str, near: Path) -> skillpin.Pack:
    working = [each for each in project.packs() if each.source.origin == "working"]
    around = [each for each in working if any(place.is_relative_to(each.source.folder) for place in (near, Path.cwd()))]
    meant = [each for each in working if each.name == name] if name else around[:1] or working
    if len(meant) != 1:
        hint = (
            f"Write PACK/NAME, with one of: {', '.join(each.name for each in working)}."
            if working
            else "Make one with `skillpin new pack NAME`."
        )
        raise _refusal(
            "unknown-pack",
            f'there is no working pack "{name}"' if name else "it is not clear which pack the skill is for",
            hint,
        )
    return meant[0]


def scaffold(project: skillpin.Project, files: dict[Path, Any], *, force: bool = False) -> list[str]:
    """Write new files, each YAML one with a line that points editors at its schema."""
    if taken := [path for path in files if path.exists() and not force]:
        raise _refusal(
            "exists", f"{display_path(taken[0])} is already there", "Choose another name. Nothing was written."
        )
    everything = dict(files)
    for path in (path for path in files if path.suffix in (".yaml", ".yml")):
        sort: Any = _SCHEMAS.get(path.name, "flow")
        schema = project.root / ".schemas" / f"skillpin-{sort}.json"
        everything[schema] = json.dumps(project.schema(sort), indent=2) + "\n"
        everything[path] = (
            f"# yaml-language-server: $schema={Path(os.path.relpath(schema, path.parent)).as_posix()}\n{files[path]}"
        )
    _write(everything)
    return [display_path(path) for path in files]


def _write(files: dict[Path, str | Path | None]) -> None:
    """Each is given as its text, as a file to copy, or as None for a folder."""
    for path, content in files.items():
        try:
            (path.parent if content is not None else path).mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copy(content, path)
            elif content is not None:
                path.write_text(content, encoding="utf-8")
        except OSError as error:
            hint = "Choose a folder that you may write to."
            raise skillpin.CheckError(
                skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
            ) from None


def _done(terminal: Terminal, created: list[str], next_step: str) -> NoReturn:
    terminal.result("\n".join(f"created {path}" for path in created) or "The project is already there.")
    if not terminal.as_json:
        terminal.message(f"Next: {next_step}")
    terminal.finish({"created": created})


def _valid(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]*", name):
        raise _refusal("bad-name", f'"{name}" is not a valid name', "Use lower-case letters, digits, _ and -.")
    return name


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_.][\w./:-]*", text) and text not in ("null", "true", "false")
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _refusal(code: str, message: str, hint: str) -> skillpin.CheckError:
    return skillpin.CheckError(skillpin.Fault(code, message, hint))
