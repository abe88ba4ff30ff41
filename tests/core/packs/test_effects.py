"""What skills do to the world: as stated, as inferred by their kinds, and as a project declares."""

import asyncio
import json
from contextlib import closing

import pytest
from mcp import types

import skillpin
from kit import CHECKOUT, add_flow_skill, skill_md, wait_for
from skillpin_plugins.mcp.kind import McpKind
from skillpin_plugins.mcp.tools import Tools
from skillpin_plugins.sdk.remote.packs import write_pack
from skillpin_plugins.server.service import Service

NEVER_IMPORTED = "open('imported', 'w').close()\ndef main(): pass"


def effects(project, pin="demo/it"):
    with skillpin.Project(project.root) as opened:
        return opened.effects(opened.skill(pin))


def add_remote(project, keys):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\n")
    project.write("skill_packs/demo/it/skill.yaml", f"name: it\nversion: 1.0.0\n{keys}\n")


def add_one_of_each(project):
    for name in ("none", "reads", "writes"):
        project.skill(name, f"effects: {name}", NEVER_IMPORTED)
    project.skill("undeclared", "", NEVER_IMPORTED)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("http: {service: s, path: /}", "reads"),
        ("http: {service: s, path: /, method: head}", "reads"),
        ("http: {service: s, path: /, method: DELETE}", "writes"),
        ("http: {service: s, path: /, method: POST}\neffects: reads", "reads"),
        ("http: {service: s, path: /}\nat_most_once: true", "writes"),
        ("http: nonsense", "undeclared"),
        ("a2a: {agent: a, skill: s}", "undeclared"),
        ("mcp: {server: s, tool: t}", "undeclared"),
    ],
)
def test_a_kind_infers_what_a_skill_does_not_state(project, keys, expected):
    add_remote(project, keys)
    assert effects(project) == expected


def test_an_agent_skill_reads(project):
    project.write("agents/it/SKILL.md", skill_md("it"))
    project.write("skillpin.yaml", "agent_skills: {demo: agents}\n")
    assert effects(project) == "reads"


def test_import_mcp_keeps_the_hints_and_check_sees_one_go(project, monkeypatch):
    hints = {"look": {"read_only_hint": True}, "put": {"read_only_hint": False}, "drop": {"destructive_hint": True}}
    hints["mute"] = {"title": "Mute"}

    async def listed(self, remote):
        return {
            name: types.Tool(name=name, input_schema={"type": "object"}, annotations=types.ToolAnnotations(**given))
            for name, given in hints.items()
        }

    monkeypatch.setattr(McpKind, "_tools", listed)
    project.write("skillpin.yaml", "mcp: {t: {command: unused}}\neffects: {t/put: reads}\n")
    with skillpin.Project(project.root) as opened, closing(McpKind(opened.root, opened.settings)) as kind:
        write_pack(opened, kind.remote("t"), asyncio.run(kind.list_skills(kind.remote("t"))))
    # A hint is not stated by an author, so the project may overrule it.
    assert [effects(project, f"t/{name}") for name in hints] == ["reads", "reads", "writes", "undeclared"]
    assert project.faults() == []
    hints["look"] = {"read_only_hint": False}
    ((code, message),) = project.faults()
    assert code == "remote-drift"
    assert "no longer says that the tool is read-only" in message


def test_every_skill_of_the_repository_has_known_effects(project):
    packs = [str(path) for path in (CHECKOUT / "skill_packs").iterdir() if path.is_dir() and path.name != "std"]
    project.write("skillpin.yaml", json.dumps({"packs": packs}))
    with skillpin.Project(project.root) as opened:
        found = {skill.pin.name: opened.effects(skill) for skill in opened.skills()}
    assert "undeclared" not in found.values()
    assert found["logs/report"] == "reads"
    assert [name for name in found if found[name] == "writes"] == [
        "complaints/handle",
        "std/emit",
        "std/save_file",
        "std/write_text",
    ]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("", "none"),
        ("at_most_once: true", "writes"),
        ("fallback: {uses: demo/reads@1.0.0}", "reads"),
        ("canary: {uses: demo/undeclared@1.0.0, share: 1%}", "undeclared"),
        ("fallback: {uses: missing/pack@1.0.0}", "undeclared"),
    ],
)
def test_a_flow_has_the_strongest_effects_that_it_can_reach(project, step, expected):
    add_one_of_each(project)
    add_flow_skill(project, "inner", f"steps:\n  a: {{uses: demo/none@1.0.0, {step}}}\n")
    project.skill("it", "effects: none\nrequires: demo/inner@1.0.0", NEVER_IMPORTED)
    assert effects(project) == expected


def test_list_and_show_give_the_effects_and_import_no_pack(project):
    add_one_of_each(project)
    project.skill("it", "effects: none\nrequires: demo/writes@1.0.0", NEVER_IMPORTED)
    path = project.flow("steps:\n  a: {uses: demo/reads@1.0.0}\n")
    assert project("list").out.splitlines()[1].split()[:3] == ["demo/it@1.0.0", "python", "writes"]
    assert project("show", "demo/it", "--json").json["effects"] == "writes"
    assert project("show", path, "--json").json["effects"] == "reads"
    assert "effects  reads" in project("show", path).out
    assert not (project.root / "imported").exists()


def test_served_tools_are_annotated_and_follow_a_reload(project):
    add_one_of_each(project)
    project.flow("steps:\n  a: {uses: demo/undeclared@1.0.0}\n")
    project.write("skillpin.yaml", "")

    async def read_only(opened):
        listed = (await Tools(Service(opened, [], caller_approves=False)).list(None, None)).tools
        return {tool.name.partition("__")[2]: tool.annotations and tool.annotations.read_only_hint for tool in listed}

    with skillpin.Project(project.root, watch=True) as opened:
        before = {"none": True, "reads": True, "writes": False, "undeclared": None, "main": None}
        assert asyncio.run(read_only(opened)) == before
        assert not (project.root / "imported").exists()
        project.write("skillpin.yaml", "effects: {demo/undeclared: reads}\n")
        wait_for(lambda: asyncio.run(read_only(opened))["main"])
        assert asyncio.run(read_only(opened)) == before | {"undeclared": True, "main": True}


def test_the_most_exact_declaration_counts(project):
    add_one_of_each(project)
    project.write("skillpin.yaml", "effects: {demo: writes, demo/undeclared: reads, demo/undeclared@1.0.0: none}\n")
    assert effects(project, "demo/undeclared") == "none"
    assert effects(project, "demo/reads") == "writes"
    assert project.faults() == []


def test_check_warns_of_a_declaration_that_names_nothing_or_lowers_a_stated_effect(project):
    add_one_of_each(project)
    project.write("skillpin.yaml", "effects:\n  demo/undeclard: none\n  demo: reads\n")
    unknown, lowered = project.check()
    assert (unknown.code, unknown.line, unknown.severity) == ("unknown-skill", 2, "warning")
    assert unknown.hint == 'Did you mean "demo/undeclared"?'
    assert (lowered.code, lowered.line, lowered.severity) == ("effects-lowered", 3, "warning")
    assert "but demo/writes@1.0.0 states `writes`, and that holds" in lowered.message
    assert effects(project, "demo/writes") == "writes"


@pytest.mark.parametrize(
    ("kind", "other", "is_same"),
    [
        ("http", {"url": "http://127.0.0.1:2"}, False),
        ("http", {"url": "http://127.0.0.1:1?version=2"}, False),
        ("http", {"headers": {"X-Tenant": "b"}}, False),
        ("http", {"url": "http://me:pw@127.0.0.1:1/?api_key=k", "headers": {"Authorization": "k"}, "retry": 3}, True),
        ("a2a", {"url": "http://127.0.0.1:2"}, False),
        ("mcp", {"command": ["serve", "--token", "a", "other.db"]}, False),
        ("mcp", {"command": ["serve", "--token=b"], "env": {"API_KEY": "k"}}, True),
    ],
)
def test_a_remotes_address_decides_its_results_and_its_credentials_do_not(project, kind, other, is_same):
    specs = {"http": "{service: s, path: /}", "a2a": "{agent: s, skill: s}", "mcp": "{server: s, tool: t}"}
    add_remote(project, f"{kind}: {specs[kind]}")
    base = {"command": ["serve", "--token", "a"]} if kind == "mcp" else {"url": "http://127.0.0.1:1"}
    hashes = []
    for settings in (base, base | other):
        project.write("skillpin.yaml", json.dumps({kind: {"s": settings}}))
        with skillpin.Project(project.root) as opened:
            hashes.append(opened.flow("demo/it").plan.bound[0].settings_hash)
    assert (hashes[0] == hashes[1]) is is_same
