"""The keys of an `http` skill in skill.yaml, as JSON Schemas."""

from skillpin_plugins.http.styles import STYLES
from skillpin_plugins.sdk.remote.kind import OPTIONS
from skillpin_plugins.sdk.remote.settings import Json, mapping, text

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"  # The name of a header or a cookie.
MEDIA_TYPE = rf"{TOKEN}/{TOKEN}( *[;,][ -~]*[!-~])?"

_CODE = text("An error code of your own, such as MES_UNAVAILABLE.")
_ERRORS = {
    **mapping(
        "Error codes by cause: timeout, connection, a status such as 404, 4xx or 5xx.",
        **dict.fromkeys(("timeout", "connection", "3xx", "4xx", "5xx"), _CODE),
    ),
    "patternProperties": {"^x-": {}, "^[345][0-9][0-9]$": _CODE},
}
_MEDIA_TYPE = text("A media type, such as application/json.", pattern=f"^{MEDIA_TYPE}$")
_PARAMETER = mapping(
    "How one input is sent, as {in: header, name: X-Trace}.",
    **{"in": {"enum": list(STYLES), "description": "Where it goes."}},
    name=text("The service's name for it.", minLength=0),
    style={
        "enum": list(dict.fromkeys(style for styles in STYLES.values() for style in styles)),
        "description": "How a list or an object is written, as in OpenAPI.",
    },
    explode={"type": "boolean", "description": "Whether each item stands by itself, as in OpenAPI."},
    content_type=_MEDIA_TYPE,
)
_BODY = mapping(
    "The request's body, as {content_type: text/csv, input: rows}, or false for none.",
    content_type=_MEDIA_TYPE,
    input=text("The input that is the whole body."),
    optional={"type": "boolean", "description": "true: with none of its inputs given, no body is sent."},
)
_REPLY = mapping(
    "The outputs that take parts of the reply, as {body: rows, status: status}.",
    body=text("The output that takes the whole body."),
    status=text("The output that takes the status."),
    headers={
        "type": "object",
        "description": "Outputs by name, each with the header that it takes.",
        "additionalProperties": text("A header's name.", pattern=f"^{TOKEN}$"),
    },
    empty={
        "type": "array",
        "items": {"type": "integer", "minimum": 200, "maximum": 299, "description": "A status such as 204."},
        "description": "The statuses whose body is not read.",
    },
    accept=_MEDIA_TYPE,
)

HTTP_OPTIONS: dict[str, Json] = {**OPTIONS, "errors": _ERRORS}
HTTP_SCHEMA = mapping(
    'An endpoint of a service, as {service: name, method: GET, path: "/batch/{id}"}.',
    ("service", "path"),
    service=text("A name under `http` in skillpin.yaml."),
    method={"enum": [*METHODS, *map(str.lower, METHODS)], "description": "GET by default."},
    path=text("What follows the service's url. {name} stands for an input."),
    query={
        "type": "array",
        "items": text("An input's name."),
        "description": "Inputs that go in the query, not the body.",
    },
    parameters={
        "type": "object",
        "description": "Inputs by name, each with how it is sent.",
        "additionalProperties": _PARAMETER,
    },
    body={**_BODY, "type": ["object", "boolean"]},
    reply=_REPLY,
    **HTTP_OPTIONS,
)
