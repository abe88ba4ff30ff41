"""Files in schemas and in values, for the plugins that carry them to people and to other programs."""

from collections.abc import Callable, Iterator
from typing import Any

import skillpin

Json = dict[str, Any]
Path = tuple[str | int, ...]

_NOTES = ("title", "description", "deprecated")
_UNITS = ("kB", "MB", "GB")


def is_file_schema(node: Any) -> bool:
    """Return whether one node of a schema is that of a file."""
    return isinstance(node, dict) and node.get("x-type") == "file"


def has_file(schema: Any) -> bool:
    """Return whether a schema has a file anywhere, its `$defs` included."""
    if isinstance(schema, dict):
        return is_file_schema(schema) or any(map(has_file, schema.values()))
    return isinstance(schema, list) and any(map(has_file, schema))


def replace_file_schemas(schema: Any, replace: Callable[[Json], Json]) -> Any:
    """Return a schema with what `replace` gives for each node that is a file. The node's description is kept."""
    if is_file_schema(schema):
        return replace(schema) | {key: schema[key] for key in _NOTES if key in schema}
    if isinstance(schema, dict):
        return {key: replace_file_schemas(part, replace) for key, part in schema.items()}
    return [replace_file_schemas(part, replace) for part in schema] if isinstance(schema, list) else schema


def as_upload_schema(schema: Json) -> Json:
    """Return a schema of inputs as a caller of `serve` must follow it. Each file keeps its mark, for `import`."""
    upload = {
        "type": "object",
        "x-type": "file",
        "description": "A file.",
        "properties": {
            "name": {"type": "string", "description": "Such as report.pdf. It is needed with `base64`."},
            "media_type": {"type": "string", "description": "Such as application/pdf."},
            "base64": {"type": "string", "contentEncoding": "base64", "description": "The file's bytes."},
            "uri": {
                "type": "string",
                "description": "A link from this server, in place of the other fields.",
            },
        },
        "additionalProperties": False,
    }
    replaced: Json = replace_file_schemas(schema, lambda _: upload)
    return replaced


def as_path_schema(schema: Json) -> Json:
    """Return a schema as a command line or a data set must follow it, where a file may be given by its path."""
    replaced: Json = replace_file_schemas(schema, lambda file: {"anyOf": [{"type": "string"}, file]})
    return replaced


def files_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, skillpin.File]]:
    """Yield each `File` in inputs or outputs, with the way to it."""
    if isinstance(value, skillpin.File):
        yield path, value
    elif isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from files_in(part, (*path, key))


def replace_files(value: Any, replace: Callable[[skillpin.File], Any]) -> Any:
    """Return inputs or outputs with what `replace` gives for each `File`."""
    if isinstance(value, skillpin.File):
        return replace(value)
    if isinstance(value, dict):
        return {key: replace_files(part, replace) for key, part in value.items()}
    return [replace_files(part, replace) for part in value] if isinstance(value, list) else value


def describe_file(file: Json) -> str:
    """Return a file, or its JSON, in a few words: `chart.png (image/png, 12.3 kB)`."""
    size, unit = float(file["size"]), ""
    for larger in _UNITS:
        if size >= 1024:
            size, unit = size / 1024, larger
    amount = f"{size:.1f} {unit}" if unit else f"{size:.0f} byte{'' if size == 1 else 's'}"
    return f"{file['name']} ({file['media_type']}, {amount})"
