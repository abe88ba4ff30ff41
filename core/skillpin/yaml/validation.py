"""Holds a file to its JSON Schema, and takes out what is wrong so that the rest can still be checked."""

from typing import Any

from skillpin.faults import Fault, choices, nearest
from skillpin.schemas.validation import Problem, compile_schema, problems
from skillpin.values import Path, dotted
from skillpin.yaml.nodes import Node

_MOST_FAULTS = 200


class FileSchema:
    """The JSON Schema of one sort of file, written out in full with no `$ref`."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self._validator = compile_schema(schema)

    def validate(self, root: Node, faults: list[Fault]) -> None:
        """Add a fault for each value that does not fit, and remove that value. Required keys may then be missing."""
        if root.value is None:
            root.value, root.keys = {}, {}
        data = root.data()
        if self._validator.is_valid(data):
            return
        found = problems(self._validator, data)
        meant = {
            (*problem.path[:-1], nearest(str(problem.path[-1]), self._keys(problem)))
            for problem in found[:_MOST_FAULTS]
            if problem.keyword == "additionalProperties"
        }
        for problem in found[:_MOST_FAULTS]:
            if problem.keyword != "required" or problem.path not in meant:  # A misspelt key is one fault, not two.
                faults.append(self._fault(root, problem))
        wrong = [
            (root.descend(p.path[:-1]), p.path[-1], root.descend(p.path))
            for p in found
            if p.path and p.keyword != "required"
        ]
        _remove(wrong)
        if not isinstance(root.value, dict):
            root.value, root.keys = {}, {}

    def _fault(self, root: Node, problem: Problem) -> Fault:
        parent, name = root.descend(problem.path[:-1]), str(problem.path[-1]) if problem.path else ""
        if problem.keyword == "additionalProperties":
            return parent.key(name).fault(
                "unknown-key", f'unknown key "{name}"', choices("Keys here", name, self._keys(problem))
            )
        rule = self._rule(problem.schema_path)
        if problem.keyword == "required":
            about = rule.get("properties", {}).get(name, {}).get("description", "")
            owner = dotted(problem.path[:-1]) or "the file"
            return parent.fault("missing-key", f'{owner} has no "{name}"', f"Add `{name}:`. {about}".strip())
        message = f"{dotted(problem.path) or 'the file'}: {problem.text}"
        return root.descend(problem.path).fault("bad-value", message, rule.get("description", "Correct the value."))

    def _rule(self, schema_path: Path) -> Any:
        """The part of the schema that holds the keyword at `schema_path`."""
        rule: Any = self.schema
        for key in schema_path[:-1]:
            rule = rule[key]
        return rule

    def _keys(self, problem: Problem) -> list[str]:
        return list(self._rule(problem.schema_path).get("properties", ()))


def _remove(wrong: list[tuple[Node, str | int, Node]]) -> None:
    unwanted = {id(node) for _, _, node in wrong}
    for parent in {id(parent): parent for parent, _, _ in wrong if isinstance(parent.value, list)}.values():
        parent.value = [node for node in parent.value if id(node) not in unwanted]
    for parent, key, _ in wrong:
        if isinstance(parent.value, dict):
            parent.value.pop(key, None)
