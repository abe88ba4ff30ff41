"""Reads the `@flow` of a Python file as the declaration of a skill."""

import ast
import posixpath
import re
from dataclasses import replace

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.declarations import Declaration, read_declaration
from skillpin.packs.flow_files import VERSION
from skillpin.packs.pack import FLOW_KEY
from skillpin.packs.syntax import Marked, Module, assigned_values
from skillpin.yaml.fields import node_of


def read_flow_declaration(module: Module, file: str) -> Declaration:
    """Return the skill that a flow's function is. The decorator's keys stand under `FLOW_KEY`. Raises `CheckError`."""
    marked = _only_flow(module)
    # Any function may be a flow, whose name is its file's. So the rule for a skill's name is kept from applying.
    written = read_declaration(module, marked._replace(name="flow"), file, VERSION, assigned_values(module.tree))
    keywords = {keyword.arg for keyword in getattr(marked.marker, "keywords", ())}
    keys = written.node
    keys.value = {key: value for key, value in keys.value.items() if key in keywords}

    folder, name = posixpath.split(file)
    implied = {
        "name": re.sub(r"[^a-z0-9_]", "_", name.removesuffix(".py").lower()),
        "version": VERSION,
        "python": f"{name}:{marked.name}",
        "effects": "none",
    }
    if "." in folder or name.count(".") > 1:
        hint = "Take the dots out of its name."
        raise CheckError(Fault("bad-name", f'Python cannot import "{file}"', hint, str(module.document.path)))
    node = node_of(implied, module.place(marked.statement))
    node.value[FLOW_KEY] = keys
    for shared in ("description", "examples"):
        if shared in keys.value:
            node.value[shared] = keys.value.pop(shared)
    return replace(written, node=node, errors=None)


def _only_flow(module: Module) -> Marked:
    flows = module.marked("flow")
    if not flows:
        hint = "Put `@skillpin.flow` on an async function at the top of the file. A skill is run as file.py:function."
        raise CheckError(Fault("unknown-flow", "this file has no flow", hint, str(module.document.path)))
    first = flows[0]
    if len(flows) > 1:
        message = f'a file is one flow, and this one already has "{first.name}"'
        hint = "Give each flow a file of its own. A function that a flow calls needs no decorator."
        raise CheckError(module.place(flows[1].marker).fault("duplicate-flow", message, hint))
    if isinstance(first.statement, ast.FunctionDef):
        message = "a flow awaits its calls, so its function is async"
        raise CheckError(module.place(first.statement).fault("bad-value", message, "Write `async def`."))
    if isinstance(first.marker, ast.Call) and first.marker.args:
        hint = 'A flow has no version. Give its keys by name, as in `name="invoice"`.'
        raise CheckError(
            module.place(first.marker.args[0]).fault("bad-value", "`flow` takes nothing by position", hint)
        )
    return first
