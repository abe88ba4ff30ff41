"""Turns an operation's successful responses into the outputs of a skill, and the keys that say how to read them."""

import re
from dataclasses import dataclass
from typing import Any

from skillpin_plugins.http import media_types
from skillpin_plugins.http.openapi.description import Description, mapping
from skillpin_plugins.http.openapi.operations import Operation
from skillpin_plugins.http.openapi.schemas import ABSENT, Types, any_of, rules_of
from skillpin_plugins.http.openapi.shapes import either, shape_of
from skillpin_plugins.http.spec import MEDIA_TYPE, TOKEN
from skillpin_plugins.sdk.remote.fields import Field
from skillpin_plugins.sdk.remote.names import identifier, short_hash, valid_names
from skillpin_plugins.sdk.remote.settings import Json

_FILE = {"type": "file"}
# Other headers, such as a request's id, would make each result differ from the last.
_USEFUL_HEADERS = ("link", "location")
_REDIRECTS = ("301", "302", "303", "307", "308")


@dataclass
class _Response:
    """A successful response. `schema` is None if it has no body. `accept` is the one to ask for of several types."""

    status: str
    schema: Json | None
    headers: list[str]
    accept: str | None = None


class Responses:
    """The successful responses of an operation.

    Attributes:
        outputs: The outputs by name.
        reply: The key `reply`.
        rename: The key `rename`.

    Raises:
        UnsupportedError: They cannot be read.
    """

    def __init__(self, description: Description, types: Types, operation: Operation) -> None:
        self._description = description
        self._types = types
        self._method = operation.method
        self.outputs: dict[str, Field] = {}
        self.reply: Json = {}
        self.rename: dict[str, str] = {}
        responses = self._successes(mapping(operation.node.get("responses"), "`responses`"))
        schemas = [response.schema for response in responses if response.schema is not None]
        if schemas:
            self._add_body(schemas, is_always_there=len(schemas) == len(responses))
            empty = [int(each.status) for each in responses if each.schema is None and each.status.isdecimal()]
            self.reply |= {"empty": empty} if empty else {}
        if accept := next((response.accept for response in responses if response.accept), None):
            self.reply["accept"] = accept
        if len(responses) > 1:
            status = {"type": "integer", "description": "The status of the reply."}
            self.reply["status"] = self._add("http_status", Field(status, is_required=True))
        self._add_headers(responses)

    def _successes(self, stated: Json) -> list[_Response]:
        statuses = sorted(status for status in stated if re.fullmatch("2([0-9][0-9]|XX)", status.upper()))
        if statuses:
            return [self._response(status, stated[status]) for status in statuses]
        if self._method == "GET" and stated.keys() & _REDIRECTS:  # It is followed, and nothing is said of its end.
            return [_Response("200", _FILE, [])]
        # `default` is often the error, so its schema is not held against a success.
        default = self._response("200", stated.get("default"))
        return [default] if default.schema is None else [_Response("200", {}, [])]

    def _response(self, status: str, node: Any) -> _Response:
        response = self._description.resolve(node, f"its response {status}")
        headers = list(mapping(response.get("headers"), f"`headers` of its response {status}"))
        content = mapping(response.get("content"), f"the content of its response {status}")
        if self._method == "HEAD" or status in ("204", "205"):
            return _Response(status, None, headers)
        if not content:  # Many descriptions do not say what a GET gives.
            return _Response(status, {} if (self._method, status) == ("GET", "200") else None, headers)
        nodes = {
            name: mapping(media, f"the content of its response {status}").get("schema")
            for name, media in content.items()
        }
        chosen = min(nodes, key=lambda name: _rank(name, nodes[name]))
        must_ask = len(nodes) > 1 and media_types.essence(chosen) != media_types.JSON
        accept = chosen.strip() if must_ask and re.fullmatch(MEDIA_TYPE, chosen.strip()) else None
        return _Response(status, self._body_schema(chosen, nodes[chosen]), headers, accept)

    def _body_schema(self, content_type: str, node: Any) -> Json:
        stated = self._description.resolve(node, "a schema") if isinstance(node, dict) else {}
        if stated.get("format") == "binary" or stated.get("type") == "file":
            return _FILE
        if media_types.is_json(content_type) or (media_types.essence(content_type) == "*/*" and stated):
            return self._types.convert(node, "reply")
        return {"type": "string"} if media_types.is_text(content_type) else _FILE

    def _add_body(self, schemas: list[Json], *, is_always_there: bool) -> None:
        """Add an output for each field of the body. If that would lose something, add one for the whole of it."""
        if _FILE in schemas:
            self.reply["body"] = self._add("file", Field(_FILE, is_always_there))
            return
        shapes = [shape_of(schema, self._types) for schema in schemas]
        shape = either(shapes)
        may_be_null = any("null" in (each.types or ()) for each in shapes)
        if may_be_null or not shape.properties or not all(each.may_be_record and not each.is_union for each in shapes):
            schema = any_of(schemas)
            self.reply["body"] = self._add("result", Field(schema, is_always_there and bool(rules_of(schema))))
            return
        properties = {name: schema for name, schema in shape.properties.items() if not schema.get(ABSENT["reply"])}
        for remote_name, name in valid_names(properties, identifier).items():
            self.outputs[name] = Field(properties[remote_name], is_always_there and remote_name in shape.required)
            self.rename |= {name: remote_name} if name != remote_name else {}

    def _add_headers(self, responses: list[_Response]) -> None:
        """Add outputs for the headers that lead further, or with HEAD for all that are described."""
        headers = {header.lower(): header for response in responses for header in response.headers}
        for key, header in headers.items():
            is_all_there_is = self._method == "HEAD" and key != "set-cookie"
            if (key in _USEFUL_HEADERS or is_all_there_is) and re.fullmatch(TOKEN, header):
                schema = {"type": "string", "description": f"The header {header} of the reply."}
                name = self._add(f"{identifier(key)}_header", Field(schema, is_required=False))
                self.reply.setdefault("headers", {})[name] = header

    def _add(self, name: str, output: Field) -> str:
        """Add an output that is no field of the body, and return its name."""
        while name in self.outputs:
            name += f"_{short_hash(name)}"
        self.outputs[name] = output
        return name


def _rank(content_type: str, schema: Any) -> int:
    """Return how good a content type is for a reply, from 0. FastAPI lists JSON with no schema beside the true type."""
    media_type = media_types.essence(content_type)
    is_json = media_types.is_json(media_type)
    ranking = (
        media_type == media_types.JSON and bool(schema),
        is_json and bool(schema),
        not is_json and not media_types.is_text(media_type),
        not is_json,
        True,
    )
    return ranking.index(True)
