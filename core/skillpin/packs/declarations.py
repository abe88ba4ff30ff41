"""Reads each `@skill` of a Python file into the node that a skill.yaml with the same keys would give."""

import ast
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, nearest
from skillpin.packs.contracts import DerivedContract
from skillpin.packs.syntax import Function, Marked, Module, assigned_values, bound_by
from skillpin.pins import NAME
from skillpin.yaml.fields import node_of
from skillpin.yaml.nodes import Document, Node

# Given literals, these give the same value in every process.
_VALUE_TYPES = {"Path", "PurePath", "Decimal", "UUID", "date", "datetime", "time", "timedelta", "frozenset", "tuple"}


@dataclass(frozen=True)
class Declaration:
    """What the source says of one decorated function.

    Attributes:
        node: The decorator's keys, with the `name`, `version` and `python` that go without saying.
        errors: The value of `errors`, with each exception as its dotted name.
        docstring: The function's docstring, or None if the function is defined elsewhere.
        parameters: The place of each parameter.
        returns: The place of the return annotation.
        computed_defaults: The parameters whose default may differ from one process to the next.
        faults: What is wrong with the arguments. Those arguments are left out.
        contract: Its contract, where it stands for a function that is not at hand.
    """

    node: Node
    errors: Node | None
    docstring: str | None
    parameters: dict[str, Node]
    returns: Node
    computed_defaults: frozenset[str]
    faults: tuple[Fault, ...]
    contract: DerivedContract | None = None


def declaration_of(definition: Mapping[str, Any]) -> Declaration:
    """Return the declaration that a `DeclaredSkill.definition` stands for."""
    node = node_of(definition["keys"], Node(Document(Path(definition["file"]), ""), 1, 1, 0, None))
    return Declaration(node, None, "", {}, node, frozenset(), (), DerivedContract(**definition["contract"]))


def read_declarations(module: Module, file: str, pack_version: str, faults: list[Fault]) -> Iterator[Declaration]:
    """Yield the skills of a module, whose path in the pack is `file`. Add the faults that leave no skill."""
    every = module.marked("skill")
    faults += _stray_markers(module, every)
    constants = assigned_values(module.tree)
    definitions = (statement for statement in module.tree.body if isinstance(statement, Function | ast.ClassDef))
    last_definitions = {statement.name: statement for statement in definitions}
    last_marked = {marked.name: marked.statement for marked in every}
    for marked in every:
        try:
            declaration = read_declaration(module, marked, file, pack_version, constants)
        except CheckError as error:
            faults += error.faults
            continue
        candidates = (last_marked[marked.name], last_definitions.get(marked.name, marked.statement))
        last = max(candidates, key=lambda statement: statement.lineno)
        if last is marked.statement:
            yield declaration
        else:
            message = f'"{marked.name}" is defined again here, which replaces the skill of line {declaration.node.line}'
            hint = f'Rename one function. For two versions of a skill, give each `name="{marked.name}"`.'
            faults.append(module.place(last).fault("duplicate-skill", message, hint))


def read_declaration(
    module: Module, marked: Marked, file: str, pack_version: str, constants: dict[str, list[ast.expr]]
) -> Declaration:
    """Return what the source says of one marked function. `constants` are the module's `assigned_values`."""
    node = module.place(marked.marker)
    node.value, node.keys = {}, {}
    definition = module.place(marked.statement)
    errors = None
    faults = []
    for key, place, value in _arguments(module, marked.marker):
        try:
            if key == "errors":
                errors = _read_errors(module, value)
            else:
                node.value[key], node.keys[key] = module.literal(value), place
        except CheckError as error:
            if key in ("name", "version"):
                raise
            faults += error.faults

    if "name" not in node.value and not NAME.fullmatch(marked.name):
        hint = 'Use lower-case letters, digits and _, or give the skill a name of its own with `name="..."`.'
        raise CheckError(definition.fault("bad-name", f'"{marked.name}" cannot name a skill', hint))
    if "python" in node.value:
        message = "`python` means nothing to a decorated function"
        faults.append(node.key("python").fault("unknown-key", message, "Remove it."))
    implied = {"name": marked.name, "version": pack_version}
    stated = {key: text for key, text in implied.items() if key not in node.value}
    for key, text in {**stated, "python": f"{posixpath.basename(file)}:{marked.name}"}.items():
        node.value[key] = node.keys[key] = Node(node.document, definition.line, definition.column, 0, text, text)

    function = marked.function
    if not function:
        return Declaration(node, errors, None, {}, definition, frozenset(), tuple(faults))
    defaults = dict(_defaults(function.args))
    return Declaration(
        node,
        errors,
        docstring=ast.get_docstring(function) or "",
        parameters={parameter.arg: module.place(parameter) for parameter in defaults},
        returns=module.place(function.returns or function),
        computed_defaults=frozenset(
            parameter.arg for parameter, default in defaults.items() if default and not _is_fixed(default, constants)
        ),
        faults=tuple(faults),
    )


def _arguments(module: Module, marker: ast.expr) -> Iterator[tuple[str, Node, ast.expr]]:
    """Yield the key, its place and the value of each of the decorator's arguments."""
    if not isinstance(marker, ast.Call):
        return
    if len(marker.args) > 1:
        hint = 'Give the others by name, as in `effects="none"`.'
        raise CheckError(module.place(marker.args[1]).fault("bad-value", "only the version comes by position", hint))
    for version in marker.args:
        text = version.value if isinstance(version, ast.Constant) else None
        if isinstance(text, str) and NAME.fullmatch(text) and not text.removeprefix("v")[:1].isdigit():
            hint = f'The first argument is the version, as in "1.0.0". To name the skill, write `name="{text}"`.'
            raise CheckError(module.place(version).fault("bad-version", f'"{text}" is not a SemVer version', hint))
        yield "version", module.place(version), version
    for keyword in marker.keywords:
        if not keyword.arg:
            raise module.not_literal(keyword.value, "Write each key here.")
        yield keyword.arg, module.place(keyword), keyword.value


def _read_errors(module: Module, mapping: ast.expr) -> Node:
    remedy = 'Write the classes and their codes here, as in `errors={KeyError: "NO_SKU"}`.'
    if not isinstance(mapping, ast.Dict):
        raise module.not_literal(mapping, remedy)
    node = module.place(mapping)
    node.value, node.keys = {}, {}
    for key, value in zip(mapping.keys, mapping.values, strict=True):
        name = ast.unparse(key) if key else ""
        code = module.literal(value) if key else module.place(value)
        if not key or not all(part.isidentifier() for part in name.split(".")):
            message = "a key of `errors` is the name of one exception class"
            raise CheckError(module.place(key or value).fault("bad-value", message, remedy))
        if not isinstance(code.value, str) or not code.value:
            raise CheckError(code.fault("bad-value", "an error code is a text", remedy))
        node.value[name], node.keys[name] = code, module.place(key)
    return node


def _defaults(arguments: ast.arguments) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    """Yield each named parameter with its default."""
    positional = [*arguments.posonlyargs, *arguments.args]
    missing = [None] * (len(positional) - len(arguments.defaults))
    yield from zip(positional, [*missing, *arguments.defaults], strict=True)
    yield from zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)


def _is_fixed(value: ast.AST, constants: dict[str, list[ast.expr]]) -> bool:
    """Return whether the source alone decides a value. One from the clock or the environment is not fixed."""
    if isinstance(value, ast.Name):
        assigned = constants.get(value.id, [])
        others = {name: values for name, values in constants.items() if name != value.id}
        return len(assigned) == 1 and _is_fixed(assigned[0], others)
    if isinstance(value, ast.Call):
        called = ast.unparse(value.func).rpartition(".")[2]
        keywords = [keyword.value for keyword in value.keywords if called != "Field" or keyword.arg == "default"]
        is_known = called == "Field" or called in _VALUE_TYPES
        return is_known and all(_is_fixed(argument, constants) for argument in (*value.args, *keywords))
    if isinstance(value, ast.Attribute):
        return False
    return all(_is_fixed(part, constants) for part in ast.iter_child_nodes(value))


def _stray_markers(module: Module, every: list[Marked]) -> Iterator[Fault]:
    """Yield a fault for each decorator that is meant to make a skill, and would make none."""
    known = {marked.marker for marked in every}
    for statement in _statements(module.tree.body):
        candidates = list(getattr(statement, "decorator_list", ()))
        if isinstance(statement, ast.Expr | ast.Assign | ast.Return) and isinstance(statement.value, ast.Call):
            candidates.append(statement.value.func)
        for marker in candidates:
            meaning = module.meaning(marker.func if isinstance(marker, ast.Call) else marker)
            if not meaning or marker in known:
                continue
            if meaning == "skill":
                name = next(bound_by(statement), "this")
                message = f"`skill` makes no skill of {name}, which is not a function at the top of its module"
                hint = "Decorate a function that stands in no class, function or `if`. It may call this one."
                yield module.place(marker).fault("misplaced-skill", message, hint)
            elif meaning.islower() and hasattr(statement, "decorator_list") and nearest(meaning, ["skill"]):
                message = f'skillpin has no decorator "{meaning}"'
                yield module.place(marker).fault("unknown-name", message, 'Did you mean "skill"?')


def _statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements at every depth. This is much quicker than a walk through all expressions."""
    for statement in block:
        yield statement
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(statement, part, []))
