"""What all remotes share, through a kind whose remote is a dict."""

import asyncio
import threading
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import skillpin
from kit import Folder
from skillpin_plugins.sdk.remote.drift import find_drift
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.gate import Gate
from skillpin_plugins.sdk.remote.kind import Remote
from skillpin_plugins.sdk.remote.packs import RemoteSkill, write_pack

REMOTE = Remote("mcp", "crm", {})


def offer(name="find", inputs=None, outputs=None):
    return RemoteSkill(name, "Finds.", {"server": "crm", "tool": name}, inputs or {}, outputs)


def write(folder, *offers, **options):
    with skillpin.Project(folder.root) as project:
        return write_pack(project, REMOTE, offers, **options)


def drift_of(folder, inputs, outputs):
    with skillpin.Project(folder.root) as project:
        assert project.faults() == []
        return find_drift(Exchange(project.skill("crm/find"), REMOTE), inputs, outputs)


def obj(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


NAMES = st.sampled_from(
    ["a", "user-id", "user_id", "user.id", "x-key", "1st", "", "<<", "größe", "$ref", "type", "null", "a b"]
)
WORDS = [
    "1e3",
    "0o7",
    "089",
    "null",
    "no",
    "${{ x }}",
    "(",
    "a\n b ",
    "\x85",
    "\x00",
    "date",
    "#",
    "#/$defs/a",
    "#/definitions/a",
    "#/properties/a",
    "other.json",
]
TYPES = st.sampled_from(["string", "integer", "object", "array", "null", "any", ["string", "null"], []])
DATA = st.sampled_from(
    [*WORDS, None, True, False, 0, -1, 2.5, 1e20, float("inf"), [], ["a"], ["a", "a"], [1, None], {}, {"$ref": "#"}]
)
LEAVES = "default enum const required pattern format minimum exclusiveMinimum maxLength multipleOf examples description nullable $ref $id optional odd"


def schemas(inner):
    parts = dict.fromkeys(("items", "additionalProperties", "not", "additionalItems"), inner)
    parts |= {key: st.lists(inner, max_size=2) for key in ("anyOf", "oneOf", "allOf", "prefixItems")}
    parts |= {key: st.dictionaries(NAMES, inner, max_size=3) for key in ("properties", "patternProperties", "$defs")}
    parts |= dict.fromkeys(LEAVES.split(), DATA) | {"type": TYPES}
    return st.lists(st.sampled_from([*parts, "type", "type", "default"]), max_size=4).flatmap(
        lambda keys: st.fixed_dictionaries({key: parts[key] for key in keys})
    )


SCHEMA = st.recursive(st.booleans() | TYPES.map(lambda name: {"type": name}), schemas, max_leaves=6)
ROOT = st.builds(
    lambda properties, required, defs, rest: {"properties": properties, "required": required, "$defs": defs, **rest},
    st.dictionaries(NAMES, SCHEMA, max_size=4),
    st.lists(NAMES, max_size=2),
    st.fixed_dictionaries({"a": SCHEMA}),
    schemas(SCHEMA),
)
TREE = {
    **obj(["tree"], tree={"$ref": "#/definitions/T"}),
    "definitions": {"T": obj(kids={"items": [{"$ref": "#/definitions/T"}]})},
}


@settings(max_examples=60)
@given(ROOT, ROOT)
@example(TREE, TREE)
def test_a_pack_from_any_schemas_has_no_fault_and_no_drift(tmp_path_factory, inputs, outputs):
    folder = Folder(tmp_path_factory.mktemp("odd"))
    write(folder, offer("find", inputs, outputs))
    assert drift_of(folder, inputs, outputs) == []


def test_defaults_that_look_like_other_yaml_are_read_back_the_same(project):
    write(project, offer(inputs=obj(**{f"f{index}": {"default": word} for index, word in enumerate(WORDS)})))
    with skillpin.Project(".") as opened:
        assert list(opened.skill("crm/find").inputs.defaults.values()) == WORDS


def test_names_are_made_legal_whatever_their_order(project):
    names = ["getUser", "get_user", "get.user", "../Up", "天气", "x" * 80]
    pins = [each["pin"] for each in write(project, *map(offer, names)).skills]
    assert pins[1] == "crm/get_user@1.0.0"
    assert len(set(pins)) == len(names)
    again = write(project, *map(offer, reversed(names))).skills
    assert [(each["pin"], each["status"]) for each in again] == [(pin, "unchanged") for pin in reversed(pins)]
    with skillpin.Project(".") as opened:
        assert opened.faults() == []


def test_an_edited_file_is_kept_until_forced(project):
    write(project, offer("find"), offer("add"), offer("gone"))
    edited = project.read("skill_packs/crm/find/skill.yaml") + "timeout: 5s\n"
    project.write("skill_packs/crm/find/skill.yaml", edited)
    saved_on_windows = "\ufeff" + project.read("skill_packs/crm/add/skill.yaml").replace("\n", "\r\n")
    project.write("skill_packs/crm/add/skill.yaml", saved_on_windows.encode())
    later = [offer(name, obj(id={"type": "string"})) for name in ("find", "add")]
    written = write(project, *later)
    assert [each["status"] for each in written.skills] == ["kept", "updated"]
    assert [fault.message for fault in written.faults] == [
        "this file was edited, so it is kept",
        'the server "crm" no longer offers crm/gone@1.0.0',
    ]
    assert project.read("skill_packs/crm/find/skill.yaml") == edited
    assert [each["status"] for each in write(project, *later, force=True).skills] == ["updated", "unchanged"]


STRING, INTEGER = {"type": "string"}, {"type": "integer"}
INPUTS, OUTPUTS = obj(["id"], id=STRING, page=INTEGER), obj(["name"], name=STRING)


@pytest.mark.parametrize(
    ("inputs", "outputs", "found"),
    [
        (obj(id={}, page={"type": "number"}, more=STRING), obj(["name"], name={"enum": ["a"]}, more=STRING), []),
        (obj(id=INTEGER, page=INTEGER), OUTPUTS, [("error", 'input "id" is a string here, but an integer there')]),
        (
            obj(["page"], id=STRING, page=INTEGER),
            OUTPUTS,
            [("error", 'input "page" is optional here, but required there')],
        ),
        (obj(["key"], id=STRING, page=INTEGER), OUTPUTS, [("error", 'it requires the input "key"')]),
        (obj(id=STRING), OUTPUTS, [("warning", 'it takes no input "page"')]),
        ({**obj(id=STRING), "additionalProperties": False}, OUTPUTS, [("error", 'it takes no input "page"')]),
        (INPUTS, obj(title=STRING), [("error", 'it gives no output "name"')]),
        (
            INPUTS,
            obj(["name"], name={"type": ["string", "null"]}),
            [("error", 'output "name" is a string here, but a string or null there')],
        ),
        (INPUTS, obj(["name"], name={}), [("warning", 'output "name" is a string here, but any value there')]),
    ],
)
def test_only_what_provably_breaks_is_an_error(project, inputs, outputs, found):
    write(project, offer("find", INPUTS, OUTPUTS))
    assert [
        (each.severity, each.message.partition('"crm": ')[2]) for each in drift_of(project, inputs, outputs)
    ] == found


def test_the_gate_holds_over_event_loops_and_cancelled_waiters():
    gate, inside, seen = Gate(2, None), [], []

    async def call():
        async with gate.hold():
            inside.append(1)
            seen.append(len(inside))
            await asyncio.sleep(0.002)
            inside.pop()

    async def many():
        tasks = [asyncio.create_task(call()) for _ in range(20)]
        await asyncio.sleep(0)
        for task in tasks[10:]:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    threads = [threading.Thread(target=asyncio.run, args=[many()]) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert (len(seen), max(seen)) == (30, 2)


def test_the_rate_holds_back_what_is_over_it():
    gate = Gate(None, "3/100ms")

    async def call():
        async with gate.hold():
            return time.monotonic()

    async def many():
        return await asyncio.gather(*(call() for _ in range(7)))

    start = time.monotonic()
    assert all(when - start >= index // 3 * 0.099 for index, when in enumerate(asyncio.run(many())))
