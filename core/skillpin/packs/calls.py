"""Finds each `use` and each `ctx.step` of a skill's Python, from the source alone."""

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.effects import Effects, strongest
from skillpin.packs.pack import Calls, Site, Skill
from skillpin.packs.reach import files_of
from skillpin.packs.syntax import Function, Module, bound_by, top_level
from skillpin.pins import Pin
from skillpin.yaml.nodes import Node

STUBS_MODULE = "pins"
# With these, code can get at a name of its module without writing it.
_REFLECTION = {"globals", "getattr", "vars", "eval", "exec", "__dict__"}
_WRITTEN_EFFECTS: Mapping[object, Effects] = {"none": "none", "reads": "reads", "writes": "writes"}


class _Part(NamedTuple):
    """A statement at the top of a module, with the names that it defines and mentions, and what it calls."""

    defines: frozenset[str]
    mentions: frozenset[str]
    sites: list[Site]
    steps: list[tuple[str, Effects]]
    faults: list[Fault]


def read_calls(skill: Skill) -> Calls:
    """Return what a skill calls. A flow has all that its files hold, and a skill what its function can come to."""
    pack = skill.pack
    files = [file for file in files_of(skill) if file.endswith(".py")]
    if pack.calling_files.isdisjoint(files) and not skill.is_flow:
        return Calls()
    parts: list[_Part] = []
    for file in sorted(files, key=lambda file: file != skill.file):
        try:
            parts += _Reader(Module(pack.read(file), pack.source.folder / file)).parts()
        except CheckError:  # Its kind reports the syntax error.
            continue
    if not skill.is_flow:
        parts = _within_reach(parts, str(skill.spec).rpartition(":")[2].strip().partition(".")[0])
    steps: dict[str, Effects] = {}
    for name, effects in (step for part in parts for step in part.steps):
        steps[name] = strongest([effects, steps.get(name, "none")])
    sites = tuple(site for part in parts for site in part.sites)
    return Calls(sites, steps, tuple(fault for part in parts for fault in part.faults))


def _within_reach(parts: list[_Part], function: str) -> list[_Part]:
    """Return the statements that a function names, directly or not. Several skills may share a module."""
    by_name: dict[str, list[_Part]] = {}
    for part in parts:
        for name in part.defines:
            by_name.setdefault(name, []).append(part)
    reached: set[str] = set()
    pending = [function, *(name for part in parts if not part.defines for name in part.mentions)]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += [mentioned for part in by_name.get(name, ()) for mentioned in part.mentions]
    if function not in by_name or reached & _REFLECTION:
        return parts
    return [part for part in parts if not part.defines or part.defines & reached]


class _Reader:
    """Reads one module."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._use_names: set[str] = set()
        self._stub_names: set[str] = set()
        self._context_names = {"ctx", "context"}
        self._bindings: dict[str, int] = {}  # How often each name is given a value, in any scope.
        self._calls: dict[str, list[ast.Call]] = {}  # By the bare name that is called.
        self._annotated_contexts: set[str] = set()
        for node in ast.walk(module.tree):
            self._note(node)
        self._flows = module.marked("flow")
        self._use_variables = {
            name
            for statement in module.tree.body
            if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
            if self._is_use(statement.value)
            for name in bound_by(statement)
        }

    def _note(self, node: ast.AST) -> None:
        bound: list[str] = []
        if isinstance(node, ast.ImportFrom | ast.Import):
            bound += bound_by(node)
            is_source = (getattr(node, "module", None) or "").rpartition(".")[2] in ("skillpin", STUBS_MODULE)
            for alias in node.names:
                if is_source and alias.name == "use":
                    self._use_names.add(alias.asname or alias.name)
                elif alias.name == STUBS_MODULE:
                    self._stub_names.add(alias.asname or alias.name)
        elif isinstance(node, ast.arg):
            bound.append(node.arg)
            if node.annotation and ast.unparse(node.annotation).strip("'").endswith("Context"):
                self._context_names.add(node.arg)
                if self._module.meaning(node.annotation) == "Context":
                    self._annotated_contexts.add(node.arg)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.append(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            bound.append(node.name)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            self._calls.setdefault(node.func.id, []).append(node)
        for name in bound:
            self._bindings[name] = self._bindings.get(name, 0) + 1

    def parts(self) -> Iterator[_Part]:
        """Yield the statements at the top of the module."""
        for statement in self._module.tree.body:
            defines = frozenset(name for inner in top_level([statement]) for name in bound_by(inner))
            nodes = list(ast.walk(statement))
            part = _Part(defines, frozenset(filter(None, map(_name_in, nodes))), [], [], [])
            variables = {
                node.value: name
                for node in nodes
                if isinstance(node, ast.Assign | ast.AnnAssign)
                for name in bound_by(node)
            }
            calls = (node for node in nodes if isinstance(node, ast.Call))
            for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
                if self._is_use(call):
                    self._add_site(call, variables.get(call), part)
                elif self._is_step(call):
                    part.steps.append(_read_step(call))
            dropped = (node.value for node in nodes if isinstance(node, ast.Expr))
            part.faults.extend(self._not_awaited(call) for call in dropped if self._makes_a_step(call))
            part.faults.extend(self._direct_calls(statement))
            yield part

    def _makes_a_step(self, call: ast.expr) -> bool:
        """Return whether it is certain to be a call of a `use`, or a `ctx.step`."""
        if not isinstance(call, ast.Call):
            return False
        if isinstance(call.func, ast.Name):
            return call.func.id in self._use_variables and self._bindings[call.func.id] == 1
        if isinstance(call.func, ast.Call):
            return self._is_use(call.func)
        return self._is_step(call) and _name_in(getattr(call.func, "value", call)) in self._annotated_contexts

    def _not_awaited(self, call: ast.expr) -> Fault:
        return self._module.place(call).fault("not-awaited", "this call is never made", "Put `await` before it.")

    def _direct_calls(self, statement: ast.stmt) -> Iterator[Fault]:
        """Warn where a flow calls a `@skill` of its own file as a plain function. That is no step."""
        if not any(flow.statement is statement for flow in self._flows):
            return
        skills = {marked.name for marked in self._module.marked("skill")}
        pending = list(ast.iter_child_nodes(statement))
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Lambda | Function):  # It may be the function of a `ctx.step`.
                continue
            pending += ast.iter_child_nodes(node)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in skills:
                message = f"{node.func.id}() is called as a plain function, so it runs again on each resume"
                hint = "Move it to a pack and call it through `use`, or call it inside a `ctx.step`."
                yield self._module.place(node).fault("direct-call", message, hint, "warning")

    def _is_use(self, call: ast.Call) -> bool:
        """Return whether it is a `use` that makes steps. One with `project=` starts runs of its own."""
        function = call.func
        if any(keyword.arg == "project" for keyword in call.keywords):
            return False
        if isinstance(function, ast.Name) and function.id in self._use_names:
            return True
        if isinstance(function, ast.Attribute) and _name_in(function.value) in self._stub_names:
            return function.attr == "use"
        return self._module.meaning(function) == "use"

    def _is_step(self, call: ast.Call) -> bool:
        function = call.func
        is_method = isinstance(function, ast.Attribute) and function.attr == "step"
        receiver = _name_in(getattr(function, "value", function)).lstrip("_")
        return is_method and receiver in self._context_names and len(call.args) + len(call.keywords) >= 2

    def _add_site(self, call: ast.Call, variable: str | None, part: _Part) -> None:
        module = self._module
        node = module.place(call)
        try:
            pin = self._read_pin(call)
        except CheckError as error:
            part.faults.extend(error.faults)
            return
        node.value, node.keys = {"uses": pin}, {"uses": pin}
        for keyword in call.keywords:
            try:
                if not keyword.arg or keyword.arg == "uses":
                    raise module.not_literal(keyword.value, "Write each option here.")
                node.value[keyword.arg] = module.literal(keyword.value)
                node.keys[keyword.arg] = module.place(keyword)
            except CheckError as error:
                part.faults.extend(error.faults)
        parsed = Pin.parse(pin.text)
        is_certain = variable and self._bindings[variable] == 1
        calls = self._calls.get(variable or "", []) if is_certain else []
        part.sites.append(Site(variable or (parsed.skill if parsed else "use"), node, tuple(map(self._inputs, calls))))

    def _read_pin(self, call: ast.Call) -> Node:
        remedy = 'Write the pin itself, as in `use("pack/skill@1.2.0")`. To choose between pins, give each a `use`.'
        if len(call.args) != 1:
            message = "`use` takes one pin, and then its options by name"
            raise CheckError(self._module.place(call).fault("bad-pin", message, remedy))
        pin = call.args[0]
        if not isinstance(pin, ast.Constant) or not isinstance(pin.value, str):
            message = f"the pin `{ast.unparse(pin):.200}` is no literal, so it can be neither checked nor locked"
            raise CheckError(self._module.place(pin).fault("not-literal", message, remedy))
        return self._module.literal(pin)

    def _inputs(self, call: ast.Call) -> Node:
        """Return the names of a call's inputs as a mapping. `**` and `*` stand for those that are not written."""
        node = self._module.place(call)
        node.keys = {keyword.arg or "**": self._module.place(keyword) for keyword in call.keywords}
        if call.args:
            node.keys["*"] = self._module.place(call.args[0])
        node.value = dict(node.keys)
        return node


def _read_step(call: ast.Call) -> tuple[str, Effects]:
    """Return the name of a `ctx.step`, or "" if that is computed, and its effects."""
    written = {keyword.arg: keyword.value for keyword in call.keywords}
    name = call.args[0] if call.args else written.get("name")
    effects = written.get("effects")
    stated = _WRITTEN_EFFECTS.get(effects.value) if isinstance(effects, ast.Constant) else None
    return str(name.value) if isinstance(name, ast.Constant) else "", stated or "undeclared"


def _name_in(node: ast.AST) -> str:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.name if isinstance(node, ast.alias) else ""
