"""What the model is told about flows, and the schema of its answer. `check` enforces the remaining rules."""

from skillpin_plugins.planner.model import Json, strings_schema

TASK = """\
You write a skillpin flow as JSON. Split each stage of the outline into steps, each of which uses exactly one of the \
listed skills, by its whole pin. Invent no skill. If the skills cannot do the job, give null as the flow and say under \
`missing` what is lacking. List under `assumptions` what you assumed beyond the outline, for each open question too.

An example:
{"name":"shout","description":"Put a file in capitals.","inputs":{"path":"string"},"steps":{\
"read":{"uses":"std/read_text@1.0.0","with":{"path":"${{ inputs.path }}"}}},\
"outputs":{"text":"${{ steps.read.outputs.text | upper }}"}}

- An input is a type's name (string, integer, number, boolean, object, string[]) or a JSON Schema, which may have a \
default. Names of inputs, steps and outputs are identifiers.
- ${{ }} holds a Jinja2 expression without calls or methods. It sees inputs.NAME and steps.ID.outputs.NAME. Filters: \
default first float int join last length list lower map max min replace round select selectattr sort split string \
sum tojson trim unique upper.
- A step starts when the steps that it refers to have ended, so none may depend on itself through others.
- A step may also have: "needs": [ids], for order without data; "if": an expression; "for_each": a list, after which \
`item` is in scope and steps.ID.outputs is a list of the results; "retry": 3; "timeout": "30s"; "on_failure": \
"continue"; "fallback": {"uses": pin} or {"outputs": {...}}; "checks": [{"that": an expression over `outputs`, \
"message": text}], for the test of completion; "approve": a question to a person, before what cannot be undone."""

_OBJECT = {"type": "object", "additionalProperties": True}
_STEP = {**_OBJECT, "properties": {"uses": {"type": "string"}, "with": _OBJECT}, "required": ["uses"]}
# Other keys are refused. If a draft had `on`, a serving process could run it before the user has agreed.
_FLOW: Json = {
    "type": ["object", "null"],
    "properties": {
        "name": {"type": "string"},
        "description": {"type": "string"},
        "inputs": _OBJECT,
        "steps": {"type": "object", "additionalProperties": _STEP},
        "outputs": _OBJECT,
        "timeout": {"type": ["string", "number"]},
        "concurrency": {"type": "integer"},
        "budget": _OBJECT,
        "examples": {"type": "array", "items": _OBJECT},
    },
    "required": ["name", "steps"],
    "additionalProperties": False,
}
FLOW_KEYS = [*_FLOW["properties"]]
SCHEMA = {
    "type": "object",
    "properties": {"flow": _FLOW, "assumptions": strings_schema(12), "missing": {"type": "string"}},
    "required": ["flow"],
    "additionalProperties": False,
}
