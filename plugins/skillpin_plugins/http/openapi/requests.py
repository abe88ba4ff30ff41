"""Turns an operation's parameters and body into the inputs of a skill, and the keys that say how to send them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import skillpin
from skillpin_plugins.http import media_types
from skillpin_plugins.http.endpoint import FRAMING_HEADERS, METHODS_WITH_BODY, PLACEHOLDER, is_path
from skillpin_plugins.http.openapi.description import Description, UnsupportedError, mapping, sequence, words
from skillpin_plugins.http.openapi.operations import Operation
from skillpin_plugins.http.openapi.schemas import ABSENT, Types, notes_of
from skillpin_plugins.http.openapi.shapes import Shape, shape_of, with_files
from skillpin_plugins.http.spec import MEDIA_TYPE, METHODS, TOKEN
from skillpin_plugins.http.styles import STYLES
from skillpin_plugins.sdk.remote.fields import Field
from skillpin_plugins.sdk.remote.names import identifier, short_hash
from skillpin_plugins.sdk.remote.settings import Json

# OpenAPI says to ignore parameters for the first three.
_IGNORED_HEADERS = ("accept", "content-type", "authorization", *FRAMING_HEADERS)
_PLAIN_TYPES = ("string", "integer", "number", "boolean")


@dataclass
class _Input:
    """A parameter, a field of the body or the whole body. `how` holds its `style`, `explode` and `content_type`."""

    place: str
    remote_name: str
    field: Field
    how: Json
    is_whole_body: bool = False


class Request:
    """The request of an operation.

    `credentials` are the places and names of parameters that skillpin.yaml gives, so that no input holds a secret.

    Raises:
        UnsupportedError: The kind `http` cannot make this request.
    """

    def __init__(
        self, description: Description, types: Types, operation: Operation, credentials: Collection[tuple[str, str]]
    ) -> None:
        self._description = description
        self._types = types
        self._operation = operation
        self._body: Json | None = None  # The key `body`.
        if operation.method not in METHODS:
            raise UnsupportedError(f"the kind `http` has no method {operation.method}")
        if not is_path(operation.path) or not operation.path or re.search(r"(^|/)\.\.?(/|$)", operation.path):
            raise UnsupportedError("its path is not one that can be sent")
        parameters = [each for each in self._parameters() if (each.place, each.remote_name.lower()) not in credentials]
        self._inputs = _named([*parameters, *self._body_inputs()])

    @property
    def inputs(self) -> dict[str, Field]:
        """The inputs by name."""
        return {name: each.field for name, each in self._inputs.items()}

    def spec(self, renamed: Collection[str]) -> Json:
        """Return the keys under `http`. `renamed` are the names under `rename`, which is meant for outputs alone."""
        in_path = {each.remote_name: name for name, each in self._inputs.items() if each.place == "path"}
        path = PLACEHOLDER.sub(lambda found: f"{{{in_path[found[1]]}}}", self._operation.path)
        spec: Json = {"method": self._operation.method, "path": path}
        parameters = {name: self._entry(name, each, renamed) for name, each in self._inputs.items()}
        if any(parameters.values()):
            spec["parameters"] = {name: entry for name, entry in parameters.items() if entry}
        has_body_by_default = self._operation.method in METHODS_WITH_BODY
        if self._body is None:
            return spec | ({"body": False} if has_body_by_default else {})
        whole = next((name for name, each in self._inputs.items() if each.is_whole_body), None)
        body = {**self._body, "input": whole} if whole else self._body
        return spec | ({"body": body or True} if body or not has_body_by_default else {})

    def _entry(self, name: str, given: _Input, renamed: Collection[str]) -> Json:
        """Return what `parameters` must say of an input, which for most is nothing."""
        entry: Json = {}
        if given.place not in ("path", "query" if self._body is None else "body"):
            entry["in"] = given.place
        is_name_sent = not given.is_whole_body and (given.place != "path" or given.how.get("style") == "matrix")
        if is_name_sent and (name != given.remote_name or name in renamed):
            entry["name"] = given.remote_name
        return entry | given.how

    def _parameters(self) -> Iterator[_Input]:
        stated: dict[tuple[str, str], Json] = {}
        for owner in (self._operation.path_item, self._operation.node):
            for node in sequence(owner.get("parameters"), "`parameters`"):
                parameter = self._description.resolve(node, "a parameter")
                place, name = str(parameter.get("in")).lower(), parameter.get("name")
                if not isinstance(name, str | int) or place == "body" or place not in STYLES:
                    raise UnsupportedError(f'its parameter "{name}" is in "{place}", or has no name')
                stated[place, str(name).lower() if place == "header" else str(name)] = parameter
        for name in dict.fromkeys(PLACEHOLDER.findall(self._operation.path)):
            yield self._parameter("path", stated.get(("path", name), {"name": name, "schema": {"type": "string"}}))
        for (place, name), parameter in stated.items():
            if place != "path" and not (place == "header" and name in _IGNORED_HEADERS):
                yield self._parameter(place, parameter)

    def _parameter(self, place: str, parameter: Json) -> _Input:
        name = str(parameter["name"])
        if place in ("header", "cookie") and not re.fullmatch(TOKEN, name):
            raise UnsupportedError(f'"{name}" cannot name a {place}')
        node = parameter.get("schema")
        if content := mapping(parameter.get("content"), f'the content of "{name}"'):
            content_type, media = next(iter(content.items()))
            node = mapping(media, f'the content of "{name}"').get("schema")
            is_json = media_types.is_json(content_type)
            schema = self._types.convert(node, "request") if is_json else {"type": "string"}
            how: Json = {"style": "json"} if is_json else {}
        else:
            schema = self._types.convert(node, "request")
            how = _style(place, name, parameter, shape_of(schema, self._types))
        schema = schema | notes_of(self._types.convert({"description": parameter.get("description")}, "request"))
        is_required = place == "path" or parameter.get("required") is True
        if place == "header" and name.lower() == "idempotency-key" and self._operation.method not in ("GET", "HEAD"):
            is_required = False  # The kind sends one.
        return _Input(place, name, _field(schema, node, is_required=is_required), how)

    def _body_inputs(self) -> list[_Input]:
        """Return the inputs that make the body, and note the key `body` if there is one."""
        request_body = self._description.resolve(self._operation.node.get("requestBody"), "`requestBody`")
        content = mapping(request_body.get("content"), "the content of its body")
        if not content:
            return []
        content_type = self._chosen_type(content)
        media = mapping(content[content_type], "the content of its body")
        schema = self._types.convert(media.get("schema"), "request")
        shape = shape_of(schema, self._types)
        is_required = request_body.get("required") is True
        sent_type = self._sent_type(content_type, content, schema)
        body: Json = {} if sent_type in (media_types.JSON, None) else {"content_type": sent_type}

        if sent_type and media_types.has_fields(sent_type):
            has_fields = bool(shape.properties) or shape.has_others is False
        else:
            has_fields = media_types.is_json(sent_type or "") and shape.may_be_record and not shape.is_union
        if not has_fields:
            self._body = body
            schema = self._whole_body(sent_type, schema, shape)
            schema |= notes_of(self._types.convert({"description": request_body.get("description")}, "request"))
            return [_Input("body", "body", Field(schema, is_required), how={}, is_whole_body=True)]

        inputs = list(self._fields(sent_type or "", media, shape, is_required=is_required))
        if inputs or is_required:
            self._body = body if is_required else {**body, "optional": True}
        return inputs

    def _chosen_type(self, content: Json) -> str:
        """Return the best of a body's content types. If it would have bytes in a field, that is a multipart form."""
        best = min(content, key=_rank)
        multipart = next((name for name in content if media_types.essence(name) == media_types.MULTIPART), best)
        if multipart == best:
            return best
        schema = self._types.convert(mapping(content[best], "the content of its body").get("schema"), "request")
        fields = shape_of(schema, self._types).properties.values()
        return multipart if any(with_files(field, self._types) for field in fields) else best

    def _sent_type(self, chosen: str, content: Json, schema: Json) -> str | None:
        """Return the content type to send, or None if a file is to give its own."""
        media_type = media_types.essence(chosen)
        is_binary = with_files(schema, self._types) is not None
        if media_type in ("*/*", "application/*", "application/*+json") and schema and not is_binary:
            return media_types.JSON
        if media_type.startswith("multipart/") and media_type != media_types.MULTIPART:
            raise UnsupportedError(f"its body is of {media_type}, which the kind `http` cannot write")
        if "*" in media_type or (len(content) > 1 and _rank(chosen) == _RANK_OF_FILES):
            return None
        if not re.fullmatch(MEDIA_TYPE, chosen.strip()):
            raise UnsupportedError(f'its body is of "{chosen}", which is no media type')
        return chosen.strip()

    def _whole_body(self, sent_type: str | None, schema: Json, shape: Shape) -> Json:
        """Return the schema of the one input that is the body."""
        if sent_type and media_types.has_fields(sent_type):
            if shape.types is not None and "object" not in shape.types:
                raise UnsupportedError("its body is a form, but its schema is of no object")
            return dict(schema) if shape.is_only("object") else {"type": "object"}
        is_binary = with_files(schema, self._types) is not None
        if sent_type and media_types.is_json(sent_type) and not (is_binary and shape.is_only("string")):
            return dict(schema)
        if sent_type and not is_binary and (media_types.is_text(sent_type) or shape.is_only(*_PLAIN_TYPES)):
            return dict(schema) if shape.is_only(*_PLAIN_TYPES) else {"type": "string"}
        return {"type": "file"}

    def _fields(self, sent_type: str, media: Json, shape: Shape, *, is_required: bool) -> Iterator[_Input]:
        """Yield an input for each property of the body. Those of a body that may be left out are all optional."""
        encodings = mapping(media.get("encoding"), "`encoding`") if media_types.has_fields(sent_type) else {}
        is_multipart = media_types.essence(sent_type) == media_types.MULTIPART
        for name, schema in shape.properties.items():
            if schema.get(ABSENT["request"]):
                continue
            encoding = mapping(encodings.get(name), f'the encoding of "{name}"')
            part_type = words(encoding.get("contentType"))
            field_shape = shape_of(schema, self._types)
            files = with_files(schema, self._types) if is_multipart else None
            how: Json = {}
            if is_multipart and part_type and not media_types.is_text(part_type) and field_shape.types is None:
                files = files or {"type": "file", **notes_of(schema)}  # 3.1 gives raw bytes no schema.
            if encoding.keys() & {"style", "explode"} and not files and not (is_multipart and self._description.is_3_0):
                how = _style("body", name, encoding, field_shape)
            elif is_multipart and re.fullmatch(f"{TOKEN}/{TOKEN}", media_types.essence(part_type)):
                if "*" not in part_type and re.fullmatch(MEDIA_TYPE, part_type):
                    how = {"content_type": part_type}
            elif media_types.is_json(part_type):
                how = {"style": "json"}
            yield _Input("body", name, Field(files or schema, is_required and name in shape.required), how)


_RANK_OF_FILES = 6


def _rank(content_type: str) -> int:
    """Return how good a content type is for a body, from 0."""
    media_type = media_types.essence(content_type)
    ranking = (
        media_type == media_types.JSON,
        media_types.is_json(media_type) and "*" not in media_type,
        media_type == media_types.MULTIPART,
        media_type == media_types.FORM,
        media_type in ("*/*", "application/*+json"),
        media_types.is_text(media_type),
        not media_type.startswith("multipart/"),
        True,
    )
    return ranking.index(True)


def _style(place: str, name: str, stated: Json, shape: Shape) -> Json:
    """Return the `style` and `explode` of a value, as far as the kind would otherwise write it in another way."""
    style = stated.get("style") or STYLES[place][0]
    explode = stated.get("explode", style == "form")
    if shape.is_only(*_PLAIN_TYPES) and style not in ("label", "matrix"):
        return {}
    if style not in STYLES[place] or style == "json" or not isinstance(explode, bool):
        raise UnsupportedError(f'"{name}" has the style "{style}", which OpenAPI does not define for a {place}')
    if style == "form" and explode and shape.is_only(*_PLAIN_TYPES, "array"):
        return {}
    has_usual_explode = style == "deepObject" or explode == (style == "form")
    return {"style": style} if has_usual_explode else {"style": style, "explode": explode}


def _field(schema: Json, node: Any, *, is_required: bool) -> Field:
    """Return the field of a parameter. Only one that must be sent gets its default; the service knows the others."""
    default = node.get("default") if isinstance(node, dict) else None
    if not isinstance(default, str | int | float):
        return Field(schema, is_required)
    with suppress(ValueError):  # The schema refers to a named type, or the default is no JSON.
        shown = words(json.dumps(default, ensure_ascii=False, allow_nan=False))
        if not is_required:
            return Field(schema | {"description": f"{schema.get('description', '')} Default: {shown}.".strip()}, False)
        if skillpin.compile_schema(schema).is_valid(default):
            return Field(schema | {"default": default}, is_required=False)
    return Field(schema, is_required)


def _named(inputs: list[_Input]) -> dict[str, _Input]:
    """Give each input a valid name of its own.

    If two places have a name, all but the path's get their place before it. So when a description adds such a
    parameter, the old name goes away, and never comes to mean something else.
    """
    wanted = [identifier(each.remote_name.lower() if each.place == "header" else each.remote_name) for each in inputs]
    places = defaultdict(set)
    for name, each in zip(wanted, inputs, strict=True):
        places[name].add(each.place)
    wanted = [
        f"{each.place}_{name}" if len(places[name]) > 1 and each.place != "path" else name
        for name, each in zip(wanted, inputs, strict=True)
    ]
    uses = Counter(wanted)
    named = {}
    for name, each in zip(wanted, inputs, strict=True):
        keeps_it = uses[name] == 1 or name == each.remote_name
        named[name if keeps_it else f"{name}_{short_hash(f'{each.place} {each.remote_name}')}"] = each
    return named
