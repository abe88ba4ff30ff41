"""`upgrade` and `replay` on Python flows."""

import asyncio
import json

import pytest

import skillpin
from flowkit import add_shop, python_flow

BODY = """
number = await ctx.step("number", lambda: open("log", "a").write("step\\n") and uuid.uuid4().hex)
await save(what=number)
return (await price(sku="ab"))["cents"]
"""


@pytest.fixture(autouse=True)
def shop(project):
    add_shop(project)


def call(project, method, *arguments, **options):
    with skillpin.Project(project.root) as opened:
        report = getattr(opened, method)(*arguments, **options)
        return (asyncio.run(report) if asyncio.iscoroutine(report) else report).data


def release(project, version="1.1.0", **options):
    call(project, "lock")
    add_shop(project, version, **options)


def test_upgrade_changes_only_the_versions(project):
    text = (
        "\ufeffimport skillpin\r\n# shop/price@1.0.0 is the one\r\n"
        "é, b = skillpin.use( 'shop/price@1.0.0' ), skillpin.use(\"shop/price@1.0.0\",\r\n"
        "\tfallback={'uses': '''shop/flat@1.0.0'''})\r\n"
        "@skillpin.flow\r\nasync def main() -> int: return 1"
    )
    path = project.write("flows/main.py", text.encode())
    release(project, "1.10.0")
    call(project, "upgrade")
    assert path.read_bytes() == text.replace("@1.0.0'", "@1.10.0'").replace('@1.0.0"', '@1.10.0"').encode()


def test_a_pin_in_a_shared_helper_moves_only_for_all_its_flows(project):
    project.write("flows/common.py", "from skillpin import use\nflat = use('shop/flat@1.0.0')\n")
    first, _ = (python_flow(project, "return 1", above="import common", name=name) for name in "ab")
    release(project)
    (blocked,) = call(project, "upgrade", flow=first)["flows"][0]["blocked"]
    assert "b.py" in blocked["reasons"][0]["message"]
    assert "flat@1.0.0" in project.read("flows/common.py")
    call(project, "upgrade")
    assert "flat@1.1.0" in project.read("flows/common.py")


def test_a_breaking_change_holds_a_pin_back(project):
    flow = python_flow(project, BODY)
    release(project, "2.0.0")
    project.write("skill_packs/shop.py", project.read("skill_packs/shop.py").replace("cents", "pence"))
    (report,) = call(project, "upgrade")["flows"]
    assert [blocked["pin"] for blocked in report["blocked"]] == ["shop/price@1.0.0"]
    assert "save@2.0.0" in project.read(flow)


def test_a_canary_is_refused_with_a_remedy(project):
    flow = python_flow(project, BODY)
    release(project)
    (report,) = call(project, "upgrade", canary="10%")["flows"]
    assert "`flow:` skill" in report["blocked"][0]["reasons"][0]["message"]
    assert "1.1.0" not in project.read(flow)


@pytest.mark.parametrize(("unit", "moves"), [(100, True), (101, False)])
def test_upgrade_moves_the_pins_that_replay_to_the_same_results(project, unit, moves):
    flow = python_flow(project, BODY)
    project.run(flow)
    release(project, unit=unit)
    call(project, "upgrade", replay="1d")
    assert ("price@1.1.0" in project.read(flow)) == moves
    assert len(project.lines()) == 2


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("return", "# A comment.\n    return", "same"),
        ('sku="ab"', 'sku="abc"', "different"),
        ("what=number", "what=number[1:]", "different"),
        ('"number"', '"other"', "different"),
        (".hex", ".hex[:4]", "skipped"),
    ],
)
def test_a_replay_never_runs_a_step_that_may_write(project, old, new, status):
    flow = python_flow(project, BODY)
    project.run(flow)
    project.write(flow, project.read(flow).replace(old, new))
    assert [case["status"] for case in call(project, "replay", flow)["cases"]] == [status]
    assert len(project.lines()) == 2


def test_a_replay_runs_a_step_without_effects_and_misses_a_write_that_is_gone(project):
    flow = python_flow(project, 'await ctx.step("mail", dict)\nreturn await ctx.step("n", lambda: 1, effects="none")')
    project.run(flow)
    project.write(
        flow, project.read(flow).replace("lambda: 1", "lambda: 2").replace('await ctx.step("mail", dict)', "")
    )
    (case,) = call(project, "replay", flow)["cases"]
    assert [difference["path"] for difference in case["differences"]] == ["result", "steps.main.mail"]


def test_the_calls_of_a_python_flow_are_replayed_by_their_pin(project):
    project.run(python_flow(project, BODY))
    add_shop(project, "1.1.0", unit=1)
    assert call(project, "replay", "shop/price@1.0.0")["different"] == 1


def test_eval_passes_on_what_a_replay_saves(project):
    flow = python_flow(project, BODY)
    project.run(flow)
    call(project, "replay", flow, save="cases.jsonl")
    assert set(json.loads(project.read("cases.jsonl"))["mock"]) >= {"number", "shop/save"}
    assert project("eval", flow, "--data", "cases.jsonl", "--json").json["targets"][0]["passed"] == 1
    assert len(project.lines()) == 2


def test_stale_stubs_are_reported_and_upgrade_refreshes_them(project):
    python_flow(project, BODY, above="import pins")
    call(project, "stubs")
    assert project.check() == []
    release(project)
    assert "stale-stubs" in [fault.code for fault in project.check()]
    call(project, "upgrade")
    assert project.check() == []


def test_stubs_leave_a_users_own_file_alone(project):
    project.write("flows/pins.py", "MINE = 1\n")
    with pytest.raises(skillpin.CheckError, match="Rename"):
        call(project, "stubs")
