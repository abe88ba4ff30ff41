"""Validates a file by its JSON Schema, and removes what is wrong so that the rest can still be checked."""

from typing import Any

from skillpin.faults import Fault, choices, nearest
from skillpin.schemas.validation import Problem, compile_schema, problems
from skillpin.values import Path, dotted
from skillpin.yaml.nodes import Node

_MAX_FAULTS = 200


class FileSchema:
    """The JSON Schema of one sort of file, written out in full with no `$ref`."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self._validator = compile_schema(schema)

    def validate(self, root: Node, faults: list[Fault]) -> None:
        """Add a fault for each value that is not valid, and remove that value. Required keys may then be missing."""
        if root.value is None:
            root.value, root.keys = {}, {}
        data = root.data()
        if self._validator.is_valid(data):
            return

        found = problems(self._validator, data)
        reported = found[:_MAX_FAULTS]
        misspelt = {self._path_meant(problem) for problem in reported if problem.keyword == "additionalProperties"}
        for problem in reported:
            if problem.keyword != "required" or problem.path not in misspelt:  # A misspelt key is one fault, not two.
                faults.append(self._fault(root, problem))
        _remove(root, [problem.path for problem in found if problem.path and problem.keyword != "required"])
        if not isinstance(root.value, dict):
            root.value, root.keys = {}, {}

    def _path_meant(self, problem: Problem) -> tuple[str | int | None, ...]:
        """Return the path of the key that an unknown key is most likely a slip for."""
        return *problem.path[:-1], nearest(str(problem.path[-1]), self._keys(problem))

    def _fault(self, root: Node, problem: Problem) -> Fault:
        parent = root.descend(problem.path[:-1])
        name = str(problem.path[-1]) if problem.path else ""
        if problem.keyword == "additionalProperties":
            hint = choices("Keys here", name, self._keys(problem))
            return parent.key(name).fault("unknown-key", f'unknown key "{name}"', hint)
        rule = self._rule(problem.schema_path)
        if problem.keyword == "required":
            about = rule.get("properties", {}).get(name, {}).get("description", "")
            owner = dotted(problem.path[:-1]) or "the file"
            return parent.fault("missing-key", f'{owner} has no "{name}"', f"Add `{name}:`. {about}".strip())
        message = f"{dotted(problem.path) or 'the file'}: {problem.text}"
        return root.descend(problem.path).fault("bad-value", message, rule.get("description", "Correct the value."))

    def _rule(self, schema_path: Path) -> Any:
        """Return the part of the schema that holds the keyword at `schema_path`."""
        rule: Any = self.schema
        for key in schema_path[:-1]:
            rule = rule[key]
        return rule

    def _keys(self, problem: Problem) -> list[str]:
        """Return the keys that are allowed where the problem is."""
        return list(self._rule(problem.schema_path).get("properties", ()))


def _remove(root: Node, paths: list[Path]) -> None:
    """Remove the values at these paths. All are looked up first, since a removal shifts the indexes of a list."""
    unwanted = {id(root.descend(path)) for path in paths}
    places = [(root.descend(path[:-1]), path[-1]) for path in paths]
    lists = {id(parent): parent for parent, _ in places if isinstance(parent.value, list)}
    for parent in lists.values():
        parent.value = [node for node in parent.value if id(node) not in unwanted]
    for parent, key in places:
        if isinstance(parent.value, dict):
            parent.value.pop(key, None)
