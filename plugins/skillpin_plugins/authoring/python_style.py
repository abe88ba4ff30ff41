"""What `init` and `new` write with `--python`: decorated functions in place of YAML."""

import keyword
import re
from pathlib import Path

import skillpin
from skillpin_plugins.authoring import templates
from skillpin_plugins.sdk.scaffolding import scaffold
from skillpin_plugins.sdk.terminal import display_path

_TAKEN = ("skillpin", "template", "str")  # The templates use these names themselves.


def first_files(project: skillpin.Project) -> dict[Path, str]:
    """Return the one-file pack `hello` and a flow that uses it, less what would clash with the project's own."""
    flow = project.root / "flows/hello.py"
    if flow.exists() or flow.with_suffix(".yaml").exists():
        return {}
    if any(pack.name == "hello" for pack in project.packs()):
        return {flow: flow_module("hello")}
    return {project.folder_for("packs") / "hello.py": skill_module("greet"), flow: templates.FIRST_PYTHON_FLOW}


def flow_module(name: str) -> str:
    """Return the text of a Python flow."""
    return templates.PYTHON_FLOW.format(function=_function_name(name, "flow"))


def skill_module(name: str) -> str:
    """Return the text of a module with one skill."""
    return f"import skillpin\n\n\n{_decorated_function(name)}"


def add_skill(project: skillpin.Project, pack: skillpin.Pack, name: str) -> list[str]:
    """Add a decorated function to a pack, and return the paths of the files that were written.

    The pack's contracts follow, unless its author does without that file. If the pack has faults they are left to
    `check --fix`, since it would rewrite more than the new skill's.
    """
    source = pack.source
    has_contracts = any(file.endswith("contracts.json") for file in pack.files)
    wants_contracts = has_contracts or not any(skill.is_decorated for skill in pack.skills.values())
    may_fix = wants_contracts and all(fault.severity != "error" for fault in project.check(source.path))
    if source.module:
        _append_skill(source.path, name)
        written = [display_path(source.path)]
    else:
        written = scaffold(project, {source.folder / f"{_function_name(name, 'skill')}.py": skill_module(name)})
    return written + write_contracts(project, source.path) if may_fix else written


def write_contracts(project: skillpin.Project, pack: Path) -> list[str]:
    """Write a pack's contracts file, and return its path if it has changed."""
    return [display_path(Path(file)) for file in project.fix(pack).data["files"]]


def _append_skill(file: Path, name: str) -> None:
    content = file.read_bytes()
    function = _function_name(name, "skill")
    if re.search(rf"\b{function}\b".encode(), content):
        message = f'{display_path(file)} already has the word "{function}", which a new function might replace'
        hint = "Choose another name, or put `@skillpin.skill` above a function there."
        raise skillpin.CheckError(skillpin.Fault("exists", message, hint))
    has_import = re.search(rb"^(\xef\xbb\xbf)?import skillpin\s*$", content, re.MULTILINE)
    addition = _decorated_function(name) if has_import else skill_module(name)
    separator = "\n\n" if content.endswith(b"\n") else "\n\n\n"
    try:
        with file.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in content else "\n") as stream:
            stream.write(separator + addition)
    except OSError as error:
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", "Make the file writable.", str(file))
        raise skillpin.CheckError(fault) from None


def _decorated_function(name: str) -> str:
    function = _function_name(name, "skill")
    name_argument = "" if function == name else f'\n    name="{name}",'
    return templates.DECORATED_SKILL.format(function=function, name_argument=name_argument)


def _function_name(name: str, prefix: str) -> str:
    function = name.replace("-", "_")
    is_usable = function[0].isalpha() and not keyword.iskeyword(function) and function not in _TAKEN
    return function if is_usable else f"{prefix}_{function}"
