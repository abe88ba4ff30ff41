"""Makes the skill for one operation."""

from dataclasses import dataclass

import skillpin
from skillpin_plugins.http.openapi.description import Description, UnsupportedError, words
from skillpin_plugins.http.openapi.notation import field_yaml
from skillpin_plugins.http.openapi.operations import Operation
from skillpin_plugins.http.openapi.requests import Request
from skillpin_plugins.http.openapi.responses import Responses
from skillpin_plugins.http.openapi.schemas import Types
from skillpin_plugins.http.openapi.settings import credentials_of
from skillpin_plugins.sdk.remote.pack_files import with_header
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.yaml_text import dump


@dataclass(frozen=True)
class Draft:
    """A skill without its version.

    Attributes:
        keys: What its skill.yaml holds after the name and the version.
        body: The same as text.
        types: The named types that its `inputs`, and its `outputs`, need at any depth.
    """

    name: str
    keys: Json
    body: str
    types: dict[str, set[str]]

    def text(self, version: str) -> str:
        """Return its skill.yaml."""
        return with_header(dump({"name": self.name, "version": version}) + self.body)


def draft_of(description: Description, types: Types, operation: Operation, service: str) -> Draft:
    """Return the skill for an operation, or raise `UnsupportedError`."""
    if operation.problem:
        raise UnsupportedError(operation.problem)
    credentials = {(each.place, each.name.lower()) for way in credentials_of(description, operation) for each in way}
    try:
        request = Request(description, types, operation, credentials)
        responses = Responses(description, types, operation)
    except RecursionError:
        raise UnsupportedError("its types are built of too many others") from None
    sides = {"inputs": request.inputs, "outputs": responses.outputs}
    texts = dict.fromkeys(filter(None, (words(operation.node.get(key)) for key in ("summary", "description"))))
    reply = {"reply": responses.reply} if responses.reply else {}
    keys: Json = {
        "description": "\n\n".join(texts),
        "deprecated": "Its service says so." if operation.node.get("deprecated") is True else None,
        "http": {"service": service, **request.spec(responses.rename), **reply},
        **{side: {name: field_yaml(field) for name, field in fields.items()} for side, fields in sides.items()},
        "rename": responses.rename,
    }
    keys = {key: value for key, value in keys.items() if value}
    body = dump(keys)
    try:
        skillpin.load_yaml(body.encode(), "skill.yaml")
    except skillpin.CheckError as error:
        raise UnsupportedError(f"its skill.yaml could not be read: {error.faults[0].message}") from None
    used = {side: types.used_by(field.schema for field in fields.values()) for side, fields in sides.items()}
    return Draft(operation.name, keys, body, used)
