"""The key `content`, which names the outputs for a result's files, links and data, and what `import` writes of it."""

import skillpin
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.sdk.remote.settings import Json, mapping, text

CONTENT = mapping(
    "The outputs for what a result has besides its text or its fields, such as {files: files}.",
    files=text("The output for pictures, sound and embedded resources: a file, or a list of files."),
    links=text("The output for links to resources: a list of objects."),
    data=text("The output for the whole of the structured content."),
)
_IMPORTED: dict[str, Json] = {
    "files": {"type": "array", "items": "file", "optional": True},
    "links": {"type": "array", "items": "object", "optional": True},
    "data": {"optional": True},
}


def content_outputs(skill: skillpin.Skill) -> dict[str, str]:
    """Return a skill's `content`: an output's name by the part that fills it. Raises `CheckError`."""
    places = {part: name for part, name in skill.spec.get("content", {}).items() if part in _IMPORTED}
    for part, name in places.items():
        at = ("mcp", "content", part)
        if name not in skill.outputs.names:
            hint = f"The outputs are: {', '.join(skill.outputs.names) or 'nothing'}."
            raise skillpin.CheckError(skill.fault("unknown-output", f'there is no output "{name}"', hint, at))
        if part == "files" and not has_file(skill.outputs.field(name)):
            message = f'output "{name}" cannot hold a file'
            raise skillpin.CheckError(skill.fault("type-mismatch", message, "Make it a `file` or a `file[]`.", at))
    return places


def with_content(document: Json, *, has_output_schema: bool) -> Json:
    """Return an imported skill.yaml with the type `file` for files, and with outputs for all that a result can have."""
    from skillpin_plugins.sdk.remote.packs import with_file_types  # Only `import mcp` needs it.

    document = with_file_types(document)
    places = {}
    for part in ("files", "links") if has_output_schema else _IMPORTED:
        name = part
        while name in document["outputs"]:
            name = f"content_{name}"
        places[part] = name
        document["outputs"][name] = dict(_IMPORTED[part])
    return {**document, "mcp": {**document["mcp"], "content": places}}
