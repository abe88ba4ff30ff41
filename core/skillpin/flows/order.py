"""Works out which steps wait for which, and finds the cycles that would make them wait for ever."""

from collections.abc import Iterator

from skillpin.faults import Fault, choices
from skillpin.flows.definition import Definition, Step
from skillpin.yaml.nodes import Node


def read_order(flow: Definition, faults: list[Fault]) -> dict[str, tuple[str, ...]]:
    """Return, for each step, the steps that it refers to or `needs`. Add a fault for each cycle."""
    edges = {name: dict(_references(step, flow, faults)) for name, step in flow.steps.items()}
    for cycle in _cycles(edges):
        hint = "Each step waits for the next. Remove one of these references."
        if len(cycle) == 2:
            hint = "A step cannot use its own result. In its checks, write `outputs`."
        faults.append(edges[cycle[0]][cycle[1]].fault("cycle", f"steps form a cycle: {' -> '.join(cycle)}", hint))
    return {name: tuple(targets) for name, targets in edges.items()}


def _references(step: Step, flow: Definition, faults: list[Fault]) -> Iterator[tuple[str, Node]]:
    """Yield each step that `step` waits for, with the place that says so."""
    for node in step.needs:
        if node.text in flow.steps:
            yield node.text, node
        else:
            hint = choices("The steps are", node.text, flow.steps)
            faults.append(node.fault("unknown-step", f'there is no step "{node.text}"', hint))
    for expression in step.expressions():
        for read in expression.reads:
            if read.path[0] == "steps" and len(read.path) > 1 and read.path[1] in flow.steps:
                yield str(read.path[1]), expression.node


def _cycles(edges: dict[str, dict[str, Node]]) -> Iterator[list[str]]:
    """Yield cycles that share no step, each as a path that ends where it starts.

    This is a depth-first search with its own stack, `trail`, since a chain of steps can be too long for recursion.
    """
    seen: set[str] = set()
    for start in edges:
        if start in seen:
            continue
        trail = {start: iter(edges[start])}  # The steps on the current path, each with the edges left to follow.
        seen.add(start)
        while trail:
            current = next(reversed(trail))
            target = next(trail[current], None)
            if target is None:
                trail.popitem()
            elif target in trail:
                cycle = [target]
                while (last := trail.popitem()[0]) != target:
                    cycle.append(last)
                yield [target, *reversed(cycle)]
            elif target not in seen:
                seen.add(target)
                trail[target] = iter(edges[target])
