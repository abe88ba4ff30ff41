"""Draws the graph of a Python flow's run from the calls that it has made."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from skillpin.journal.rows import StepRow
from skillpin.state import StepState
from skillpin.values import from_json

_MAX_NODES = 100  # Beyond this, all the calls of one name share a node.


@dataclass(eq=False)
class _Node:
    """One call, or all of one name. `began` is when the first was started, and `before` all that it comes after."""

    name: str
    rows: list[StepRow]
    began: float
    follows: "_Node | None"
    after: list["_Node"] = field(default_factory=list)
    before: set["_Node"] = field(default_factory=set)


def graph_of_calls(rows: Iterable[StepRow]) -> dict[str, dict[str, Any]]:
    """Describe the calls of one function as `Flow.graph` does steps. Each also has the `path` of its record."""
    calls = sorted(rows, key=lambda row: row.started)
    nodes: dict[str, _Node] = {}
    by_record: dict[str | None, _Node] = {}
    counts: Counter[str] = Counter()
    for row in calls:
        state: StepState = from_json(row.state or "{}")
        if not (label := state.get("name")):
            continue
        counts[label] += 1
        name = label if counts[label] == 1 or len(calls) > _MAX_NODES else f"{label} #{counts[label]}"
        if name not in nodes:
            node = _Node(name, [], state.get("turn", row.started), by_record.get(state.get("follows")))
            _link(node, nodes.values() if len(nodes) <= _MAX_NODES else ())
            nodes[name] = node
        nodes[name].rows.append(row)
        by_record[row.path.rpartition(".")[2]] = nodes[name]
    return {name: _describe(node) for name, node in nodes.items()}


def _link(node: _Node, earlier: Iterable[_Node]) -> None:
    """Put a node after the call before it in its task, and after the branches begun there that had ended."""
    follows = node.follows
    joined = [
        other
        for other in earlier
        if (not follows or follows in other.before) and (other.rows[0].ended or float("inf")) <= node.began
    ]
    candidates = [follows, *joined] if follows else joined
    indirect = set().union(*(other.before for other in candidates))
    node.after = [other for other in candidates if other not in indirect]
    node.before = indirect.union(candidates)


def _describe(node: _Node) -> dict[str, Any]:
    shown = next((row for row in node.rows if row.status != "succeeded"), node.rows[-1])
    return {
        "uses": shown.uses,
        "after": [other.name for other in node.after],
        "loops": len(node.rows) > 1,
        "conditional": False,
        "path": shown.path,
        "calls": len(node.rows),
    }
