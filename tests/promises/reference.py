"""Generates docs/reference.md from the source of what `api/` lists. `make reference` writes it."""

import importlib
import inspect
import textwrap

import griffe

from kit import CHECKOUT
from promises.public_members import read_api
from promises.surface import HOOK_MODULES, MADE_BY_USERS, PRIVATE_HOOKS

PAGE = CHECKOUT / "docs/reference.md"
INTRODUCTION = """\
# API reference

Every public name, with its types. What is listed here keeps working in every later release, and anything else is private.
[Python](python.md) and [Plugins](plugins.md) show how to use them.

This page is generated from the source by `make reference`. To change it, edit the docstrings.
"""


def generate():
    loader = griffe.GriffeLoader(search_paths=[CHECKOUT / "core", CHECKOUT / "plugins"], docstring_parser="google")
    for package in ("skillpin", "skillpin_plugins"):
        loader.load(package)
    source = loader.modules_collection

    blocks = [INTRODUCTION.strip()]
    for module_name, names in sorted(read_api().items()):
        blocks.append(f"## `{module_name}`")
        for name in sorted(names, key=str.lower):
            blocks += describe(source[module_name][name], name, names[name])
    blocks.append("## Hooks")
    for module_name in HOOK_MODULES:
        for name, hook in source[module_name].members.items():
            if name.startswith("skillpin_") and name not in PRIVATE_HOOKS:
                blocks += describe(hook, name, [])
    return "\n\n".join(blocks) + "\n"


def describe(found, name, members):
    found = found.final_target if found.is_alias else found
    yield f"### `{name}`"
    if found.is_attribute:
        yield f"`{name} = {found.value}`"
        members = []  # Those of an alias are listed under the class itself.
    elif found.is_function:
        yield f"`{signature(found, name)}`"
    elif constructor := constructor_of(found):
        yield f"`{signature(constructor, name).removesuffix(' -> None')}`"
    yield from prose(found)
    if found.is_class and is_typed_dict(found):
        members = list(found.all_members)
    lines = [member_line(found, member) for member in members if not member.startswith("_")]
    if lines:
        yield "\n".join(lines)


def runtime_class(found):
    return getattr(importlib.import_module(found.module.path), found.name)


def is_typed_dict(found):
    return issubclass(runtime_class(found), dict)


def constructor_of(found):
    """Its `__init__`, if programs make such objects themselves."""
    return found.all_members.get("__init__") if found.name in MADE_BY_USERS else None


def signature(function, name):
    parts = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in parts:
            parts.append("*")
        stars = {"var_positional": "*", "var_keyword": "**"}.get(parameter.kind.name, "")
        text = f"{stars}{parameter.name}: {parameter.annotation}"
        parts.append(f"{text} = {parameter.default}" if parameter.default is not None and not stars else text)
    start = "async " if "async" in function.labels else ""
    return f"{start}{name}({', '.join(parts)}) -> {function.returns}"


def sections(found):
    return found.docstring.parse("google", warnings=False) if found.docstring else []


def one_line(text):
    return " ".join(text.split())


def prose(found):
    """The blocks of its docstring, but for the attributes, which are listed with the other members."""
    assert found.docstring, f"{found.path} needs a docstring"
    for section in sections(found):
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind == "parameters":
            yield "\n".join(f"- Argument `{each.name}`: {one_line(each.description)}" for each in section.value)
        elif kind == "raises":
            yield "\n".join(f"- Raises `{each.annotation}`: {one_line(each.description)}" for each in section.value)
        elif kind == "returns":
            yield f"Returns: {one_line(' '.join(each.description for each in section.value))}"


def member_line(owner, name):
    member = owner.all_members[name]
    member = member.final_target if member.is_alias else member
    if member.is_function:
        head = f"- **`{signature(member, name)}`**"
        return f"{head}\n\n" + textwrap.indent("\n\n".join(prose(member)), "  ") + "\n"

    described = {}
    for base in reversed([owner, *owner.mro()]):
        for section in sections(base):
            if section.kind.value == "attributes":
                described |= {each.name: each.description for each in section.value}
    text = inspect.cleandoc(member.docstring.value) if member.docstring else described.get(name, "")
    annotation = member.annotation or parameter_type(member.parent, name)
    head = f"- **`{name}: {annotation}`**" if annotation else f"- **`{name}`**"
    return f"{head} {one_line(text)}".strip()


def parameter_type(owner, name):
    """The type of an attribute that `__init__` takes as it is."""
    parameters = owner.members["__init__"].parameters if "__init__" in owner.members else ()
    return next((parameter.annotation for parameter in parameters if parameter.name == name), None)


if __name__ == "__main__":
    PAGE.write_text(generate(), encoding="utf-8")
