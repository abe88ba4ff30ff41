"""The JSON Schema that the type `file` stands for."""

from typing import Any

KEY = "$file"
TYPE_NAMES = ("file", "skillpin.File")  # A pack may have a type of its own by the first name, and never by the second.


def file_schema() -> dict[str, Any]:
    """Return the schema of a file. Its mark is an `x-` key, which no schema that a user writes can keep."""
    return {
        "type": "object",
        "x-type": "file",
        "properties": {
            KEY: {"type": "string", "pattern": "^[0-9a-f]{64}$"},
            "name": {"type": "string"},
            "media_type": {"type": "string"},
            "size": {"type": "integer", "minimum": 0},
        },
        "required": [KEY, "name", "media_type", "size"],
        "additionalProperties": False,
    }


def is_file_schema(node: Any) -> bool:
    """Return whether one node of a schema is that of a file."""
    return isinstance(node, dict) and node.get("x-type") == "file"
