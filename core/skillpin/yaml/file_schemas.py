"""The JSON Schemas of the files that users write: pack.yaml, skill.yaml, flows, skillpin.yaml and the lock.

A new key starts here. Each description is shown by editors, and is also the hint for a wrong value.
"""

from typing import Any

Json = dict[str, Any]


def mapping(description: str, required: tuple[str, ...] = (), /, **properties: Json) -> Json:
    """Return the schema of a mapping with these keys and no others, but for `x-` keys.

    A key that is a Python keyword is written with a trailing underscore: `with_`.
    """
    return {
        "type": "object",
        "description": description,
        "properties": {name.removesuffix("_"): rule for name, rule in properties.items()},
        "required": list(required),
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
    }


def _typed(kind: str | list[str], description: str, **more: Any) -> Json:
    return {"type": kind, "description": description, **more}


def _by_name(description: str, value: Json | None = None) -> Json:
    """Return the schema of a mapping whose keys the user chooses."""
    return _typed(["object", "null"], description, patternProperties={"^x-": {}}, additionalProperties=value or {})


def _list_of(description: str, item: Json) -> Json:
    return _typed(["array", "null"], description, items=item)


def _one_or_more(description: str) -> Json:
    return _typed(["array", "string", "null"], description, items=_typed("string", description))


_NAME = _typed(["string", "integer"], "Lower-case letters, digits, _ and -.")
_VERSION = _typed(["string", "number"], "SemVer without build metadata, such as 1.2.0.")
_TEXT = _typed(["string", "null"], "Text for people and models to read.")
_PIN = _typed("string", "A pin: pack/skill@1.2.0.")
_CONDITION = _typed(["string", "boolean"], "An expression that is true or false; ${{ }} is optional.")
_FIELD = _typed(
    ["string", "object", "null"],
    "A type's name (string), a list of one (string[]), or a JSON Schema.",
    examples=["string", "integer", "number", "boolean", "object", "string[]"],
    properties={
        "type": {"description": "A type's name, or a list of them."},
        "default": {"description": "Fills an omission. It must equal Python's."},
        "optional": {"description": "true: the field may be omitted, and then stays omitted."},
        "description": {"description": "What the field means."},
    },
)
_WITH = _by_name("Inputs by name.")
_DURATION = _typed(["string", "number"], "A length of time, such as 500ms, 30s, 5m or 1h30m.")
_EXPIRES = {**_DURATION, "description": "How long the question of `approve` stays open, such as 2d."}
_COUNT = _typed("integer", "A whole number from 1.", minimum=1)
_CHECKS = _list_of(
    "Conditions that every result must meet, as a list.",
    mapping(
        "A check: `that: outputs.words >= 0`, or `uses` and `with` for a skill that returns `ok` and `message`.",
        that=_CONDITION,
        uses=_PIN,
        with_=_WITH,
        message=_typed("string", "What to say when the check fails; may hold expressions."),
        severity={"enum": ["error", "warn"], "description": "error fails the attempt; warn lets the run go on."},
    ),
)
_RETRY = mapping(
    "Attempts in all, as a number or as {attempts: 3, backoff: 2s, max_backoff: 60s, on: [codes]}.",
    attempts=_COUNT,
    backoff=_DURATION,
    max_backoff=_DURATION,
    on=_one_or_more("The error codes to retry; any by default."),
)
_APPROVER = {"enum": ["other"], "description": "other: whoever started the run may not say yes to `approve`."}
_POLICY = {
    "retry": {**_RETRY, "type": ["integer", "object"], "minimum": 1},
    "timeout": {**_DURATION, "description": "The most time for one attempt, such as 30s."},
    "at_most_once": _typed("boolean", "true: after a crash, ask before running it again."),
    "cache": _typed(
        ["string", "number", "boolean"],
        "How long a result is reused for the same inputs, such as 7d; or false.",
    ),
}
_EFFECTS = {
    "enum": ["none", "reads", "writes"],
    "description": "none: the result follows from the inputs. reads: it changes nothing. writes: it changes something.",
}
_BUDGET = mapping("The most that models may use in one run of it, as {tokens: 20000}.", ("tokens",), tokens=_COUNT)
_FALLBACK = mapping("{uses: pin}, {outputs: {...}} or keep.", uses=_PIN, outputs=_by_name("Outputs by name."))
_EXAMPLE = {
    "name": _TEXT,
    "with": _WITH,
    "outputs": _by_name("The outputs to expect; may be partial."),
    "error": _typed("string", "The error code to expect."),
    "answers": _typed(
        ["object", "array"], "Answers to questions: by step, or a list in the order that they are asked."
    ),
    "mock": _by_name(
        "What is not run, by a step's path or a skill's name, each with the `outputs` or the `error` to take instead.",
        mapping(
            "Either `outputs` or `error`.",
            outputs=_by_name("Outputs by name."),
            error=_typed("string", "An error code."),
        ),
    ),
}

PACK = mapping(
    "A pack: `name`, `version` and, if you like, `description` and `types`.",
    ("name", "version"),
    name=_NAME,
    version=_VERSION,
    description=_TEXT,
    types=_by_name("Schemas by name, for every skill of the pack.", _FIELD),
)

STEP = mapping(
    "A step: `uses` and, under `with`, its inputs.",
    ("uses",),
    uses=_PIN,
    canary=mapping(
        "Another pin, which a share of the runs takes, as {uses: pack/skill@1.3.0, share: 10%}.",
        ("uses", "share"),
        uses=_PIN,
        share=_typed(["string", "number"], "The share of the runs that take it, such as 10%."),
        halt={**_COUNT, "description": "No new run takes it once it has failed in so many; 3 by default."},
    ),
    with_=_WITH,
    description=_TEXT,
    needs=_one_or_more("Steps that must end first, although no data comes from them."),
    if_=_CONDITION,
    for_each=_typed(
        ["string", "array"], "A list, or an expression that gives one. The step runs once for each `item`."
    ),
    concurrency=_typed("integer", "How many items run at once; 16 by default.", minimum=1),
    min_success=_typed(
        "number", "The share of items that must succeed, from 0 to 1; 1 by default.", minimum=0, maximum=1
    ),
    checks=_CHECKS,
    repeat=mapping(
        "Run again, with `previous` in scope, until a condition holds.", ("until",), until=_CONDITION, max=_COUNT
    ),
    fallback={**_FALLBACK, "type": ["string", "object"]},
    always=_typed("boolean", "true: runs even when the run is failing or cancelled."),
    approve=_typed("string", "A question that a person must say yes to before the step runs."),
    approver=_APPROVER,
    expires=_EXPIRES,
    **_POLICY,
    on_failure={"enum": ["fail", "continue"], "description": "fail ends the run; continue goes on with a warning."},
)


def flow(step: Json = STEP) -> Json:
    """Return the schema of a flow file, given that of a step."""
    return mapping(
        "A flow: `steps` and, if you like, `name`, `inputs` and `outputs`.",
        ("steps",),
        name=_typed("string", "The flow's name in the journal; its file's name by default."),
        description=_TEXT,
        inputs=_by_name("Fields by name.", _FIELD),
        on=mapping(
            'When `skillpin worker` starts the flow, as {event: type} or {schedule: "0 3 * * *"}.',
            schedule=_typed("string", 'A cron expression in quotes, such as "0 3 * * *".', maxLength=1000),
            timezone=_typed("string", "The time zone of the schedule, such as Europe/Berlin; UTC by default."),
            event=_typed(
                "string",
                "An event's type: words of letters, digits, _ and -, joined by dots, such as order.paid.",
                pattern=r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$",
                maxLength=200,
            ),
            with_=_by_name("The flow's inputs, from `event`. By default, the payload's fields of the same names."),
        ),
        steps={**_by_name("Steps by id, each with `uses`.", step), "type": "object", "minProperties": 1},
        outputs=_by_name("The flow's results by name, usually expressions."),
        timeout={**_DURATION, "description": "The most time for the whole flow, pauses aside."},
        budget=_BUDGET,
        concurrency=_typed("integer", "How many steps run at once; 16 by default.", minimum=1),
        examples=_list_of("Inputs with the results to expect, as a list.", mapping("An example.", **_EXAMPLE)),
    )


def exact_mapping(**properties: Json) -> Json:
    """Return the schema of a mapping that has exactly these keys."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _with_optional(schema: Json, **properties: Json) -> Json:
    """Return the schema of a mapping that may have these keys too."""
    return {**schema, "properties": {**schema["properties"], **properties}}


def _map(value: Json, keys: str = "", kind: str | list[str] = "object") -> Json:
    return {"type": kind, "propertyNames": {"pattern": keys}, "additionalProperties": value}


# What goes into a path or a command is held to a pattern.
_WORD = r"^\w[\w.+!-]*$"
_STRING, _MAYBE_WORD = {"type": "string"}, {"type": ["string", "null"], "pattern": _WORD}
_SIDE = {
    "type": "object",
    "required": ["properties", "required"],
    "properties": {"properties": _map({"type": "object"}), "required": {"type": "array", "items": _STRING}},
}
_DIGEST = "^v1-[0-9a-f]{64}$"
_LOCKED_PIN = exact_mapping(
    digest=_MAYBE_WORD, pack_version={}, distribution={}, contract=exact_mapping(inputs=_SIDE, outputs=_SIDE)
)
_LOCKED_SNAPSHOT = exact_mapping(
    pack=_STRING,
    version=_STRING,
    origin={"enum": ["working", "released", "direct"]},
    package={"type": ["string", "null"], "pattern": r"^[^/\\.][^/\\]*$"},
    distribution=_MAYBE_WORD,
    requires={"type": "array", "items": _STRING},
    libraries=_map({**_STRING, "pattern": _WORD}, _WORD, ["object", "null"]),
    files=_map(_STRING),
)
_LOCKED_LIBRARIES = exact_mapping(
    requires={"type": "array", "items": {**_STRING, "pattern": r"^\w[\w .,;()\[\]<>=!~*+\x22\x27-]*$"}},
    versions=_map({**_STRING, "pattern": _WORD}, _WORD),
)
LOCK = _with_optional(  # What is optional came with format 2.
    exact_mapping(
        format={"enum": [1, 2]},
        pins=_map(
            _with_optional(
                _LOCKED_PIN,
                effects={"enum": ["none", "reads", "writes", None]},
                config=_map({"type": "boolean"}),
                approve={"type": "boolean"},
                approver={"enum": ["other"]},
            )
        ),
        snapshots=_map(_LOCKED_SNAPSHOT, keys=_DIGEST),
    ),
    libraries=_map(_LOCKED_LIBRARIES, keys=_DIGEST),
)


def skill(kinds: dict[str, Json]) -> Json:
    """Return the schema of skill.yaml, given the keys that kinds add, each with its schema."""
    schema = mapping(
        "A skill: `name`, `version`, one kind key such as `python`, `inputs` and `outputs`.",
        ("name", "version"),
        name=_NAME,
        version=_VERSION,
        description=_TEXT,
        when=_typed("string", "When to use the skill; shown to planners and clients."),
        inputs=_by_name("Fields by name.", _FIELD),
        outputs=_by_name("Fields by name.", _FIELD),
        effects=_EFFECTS,
        checks=_CHECKS,
        examples=_list_of("Inputs with the results to expect, as a list.", mapping("An example.", **_EXAMPLE)),
        requires=_one_or_more("The pins that it may call through its Context."),
        isolation={
            "enum": ["process"],
            "description": "process: for code that is CPU-bound, may crash, or needs a hard timeout.",
        },
        concurrency={**_COUNT, "description": "How many calls at once, over all runs."},
        breaker=mapping(
            "Stop calling it for `reset` after so many `failures` in a row.", failures=_COUNT, reset=_DURATION
        ),
        approve=_typed("string", "A question that a person must say yes to before each call of the skill."),
        approver=_APPROVER,
        expires=_EXPIRES,
        **_POLICY,
        budget=_BUDGET,
        deprecated=_typed("string", "Why the skill should no longer be used, and what to use instead."),
        flow=_typed("string", "A flow file, by a path from the skill's folder."),
    )
    return {**schema, "properties": {**schema["properties"], **kinds}}


def project(sections: dict[str, Json]) -> Json:
    """Return the schema of skillpin.yaml, given the sections that plugins add, each with its schema."""
    schema = mapping(
        "A project's settings, all optional.",
        packs=_one_or_more("Folders that are, or hold, working packs; skill_packs by default."),
        flows=_one_or_more("Flow files, or folders that hold them; flows by default."),
        durability={"enum": ["full", "normal"], "description": "full survives power loss; normal, a killed process."},
        record={"enum": ["full", "summary"], "description": "summary drops the steps' data once a run has succeeded."},
        retention={**_DURATION, "description": "gc drops finished runs that are older than this, such as 7d."},
        recover=_typed("boolean", "Whether serve and worker resume interrupted runs."),
        files=mapping(
            "Where the bytes of files are stored; .skillpin/files by default.",
            url=_typed("string", "A folder, or s3://bucket/prefix."),
        ),
        isolate=_by_name(
            "Packs that run in an environment of their own.", _typed("string", "A requirement or a path.")
        ),
        libraries={
            "enum": ["warn", "refuse", "isolate"],
            "description": "If a locked pin's libraries differ: warn, refuse, or isolate it with the locked versions.",
        },
        disable=_one_or_more("Packs (mes), skills (mes/query) or pins that are switched off."),
        effects=_by_name("The effects of other people's packs (mes), skills (mes/query) or pins.", _EFFECTS),
        config=_by_name("The values that packs need, by pack.", _typed(["object", "null"], "A pack's values.")),
    )
    return {**schema, "properties": {**schema["properties"], **sections}}
