"""`upgrade --canary` writes canaries, and a later `upgrade` promotes them."""

import pytest

import skillpin
from kit import skill_files

OLD, NEW = "demo/price@1.0.0", "demo/price@1.1.0"
KEY = f"canary: {{uses: {NEW}, share: 10%}}"


def release(project, version, code="def main(): return {'ok': True}"):
    project.skill("price", "outputs: {ok: boolean}", code, version=version, folder=f"v{version.replace('.', '_')}")


@pytest.fixture(autouse=True)
def two_versions(project):
    release(project, "1.0.0")
    release(project, "1.1.0")


def upgrade(project, **options):
    with skillpin.Project(project.root) as opened:
        report = opened.upgrade(**options)
    assert [fault for fault in report.faults if fault.severity == "error"] == []
    return report.data["flows"][0]


def reasons(flow_report):
    return [reason["message"] for blocked in flow_report["blocked"] for reason in blocked["reasons"]]


# Each has «» around what the canary adds.
LAYOUTS = {
    "block": f"# 价格\nsteps:\n  a:\n    uses: {OLD}  # why\n«    {KEY}\n»\n    # more\n    retry: 2\n",
    "no last line break": f"steps:\n    a:\n        retry: 2\n        uses: '{OLD}'«\n        {KEY}»",
    "braces": f"steps:\n  a: {{uses: {OLD}«, {KEY}», retry: 2}}  # why\n  b: {{retry: 2, uses: {OLD}«, {KEY}»}}\n",
    "braces over lines": f"steps:\n  a: {{\n    uses: {OLD}«, {KEY}»,  # why\n    retry: 2,\n  }}\n",
    "folded": f"steps:\n  a:\n    uses: >-\n      {OLD}\n«    {KEY}\n»    retry: 2\n",
    "json": f'{{"steps": {{"a": {{"uses": "{OLD}"«, "canary": {{"uses": "{NEW}", "share": "10%"}}»}}}}}}',
    "aliased step": f"steps:\n  a: &a {{uses: {OLD}«, {KEY}»}}\n  b: *a\n",
    "aliased pin": f"steps:\n  a: {{uses: &p {OLD}«, {KEY}»}}\n  b:\n    uses: *p\n«    {KEY}\n»",
    "merged": f"x-a: &a {{uses: {OLD}}}\nsteps:\n  a:\n«    {KEY}\n»    <<: *a\n  b: {{«{KEY}, »<<: *a}}\n",
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_canary_is_written_and_promoted_and_nothing_else_changes(project, layout, windows):
    def saved(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig") if windows else text.encode()

    parts = LAYOUTS[layout].replace("»", "«").split("«")
    before = "".join(parts[::2])
    path = project.write("flows/main.yaml", saved(before))
    upgrade(project, canary="10 %")
    assert path.read_bytes() == saved("".join(parts))
    assert OLD in project.read("skillpin.lock")
    assert NEW in project.read("skillpin.lock")
    assert upgrade(project)["promoted"] == [NEW]
    assert path.read_bytes() == saved(before.replace(OLD, NEW))
    assert OLD not in project.read("skillpin.lock")


def test_a_canary_in_block_style_gets_a_new_share_and_is_promoted_before_a_later_version(project):
    text = (
        f"steps:\n  a:\n    canary:\n      uses: {NEW}\n      share: 0.1\n      halt: 5\n    # stays\n    uses: {OLD}\n"
    )
    project.flow(text)
    upgrade(project, canary=0.5)
    assert project.read("flows/main.yaml") == text.replace("0.1\n", "50%\n")
    release(project, "1.2.0")
    upgrade(project)
    assert project.read("flows/main.yaml") == f"steps:\n  a:\n    # stays\n    uses: {NEW}\n"


def test_a_halted_canary_is_not_promoted(project):
    release(project, "1.1.0", "def main() -> bool: raise ValueError")
    text = f"steps:\n  a: {{uses: {OLD}, canary: {{uses: {NEW}, share: 100%, halt: 1}}}}\n  b: {{uses: {OLD}}}\n"
    failed = project.run(project.flow(text))
    assert f"has halted: it failed in 1 run, last in {failed.id}" in reasons(upgrade(project))[0]
    assert "has halted" in reasons(upgrade(project, canary="5%"))[0]
    assert project.read("flows/main.yaml") == text
    release(project, "1.1.1")
    assert upgrade(project, canary="5%")["canaries"][0]["to"] == "demo/price@1.1.1"
    assert "canary: {uses: demo/price@1.1.1, share: 5%, halt: 1}" in project.read("flows/main.yaml")


def test_checks_and_fallbacks_stay_until_the_promotion(project):
    project.flow(f"steps:\n  a:\n    uses: {OLD}\n    fallback: {{uses: {OLD}}}\n")
    assert upgrade(project, canary="10%")["canaries"] == [
        {"pin": OLD, "to": NEW, "line": 3, "share": 0.1, "stays_at": [4]}
    ]
    assert f"fallback: {{uses: {OLD}}}" in project.read("flows/main.yaml")
    upgrade(project)
    assert OLD not in project.read("flows/main.yaml")


def test_a_pin_that_only_checks_use_gets_no_canary(project):
    project.flow(f"steps:\n  a: {{uses: {NEW}, checks: [{{uses: {OLD}}}]}}\n")
    assert "a check or a fallback cannot have a canary" in reasons(upgrade(project, canary="10%"))[0]


def test_a_canary_that_a_merge_would_carry_to_another_step_is_not_written(project):
    project.skill("other", "", "def main(): pass")
    text = f"steps:\n  a: &a {{uses: {OLD}}}\n  b: {{<<: *a, uses: demo/other@1.0.0}}\n"
    project.flow(text)
    assert "Edit it yourself" in reasons(upgrade(project, canary="10%"))[0]
    assert project.read("flows/main.yaml") == text


def test_a_canary_of_another_skill_is_left_to_its_author(project):
    project.skill("other", "", "def main(): pass")
    project.flow(f"steps:\n  a: {{uses: {OLD}, canary: {{uses: demo/other@1.0.0, share: 5%}}}}\n")
    assert "Edit the steps yourself" in reasons(upgrade(project))[0]


def test_a_release_on_trial_does_not_replace_the_code_of_the_stable_pin(project, env):
    def files(version, code):
        return skill_files("price", "outputs: {total: integer}", code, version, f"v{version[2]}")

    env.install(env.release("shop", "1.0.0", files("1.0.0", "def main(): return {'total': 1}")))
    project.flow("steps:\n  a: {uses: shop/price@1.0.0}\noutputs: {total: '${{ steps.a.outputs.total }}'}\n")
    assert project("lock").code == 0
    later = files("1.0.0", "def main(): return {'total': 2}") | files("1.1.0", "def main(): return {'total': 1 // 0}")
    env.install(env.release("shop", "1.1.0", later))
    assert "Write 10%" in project("upgrade", "--canary", "10").err
    assert project("upgrade", "--canary", "100%").out.splitlines() == [
        "flows/main.yaml:2: shop/price@1.0.0 got the canary shop/price@1.1.0, for 100% of the runs",
        "1 pin got a canary.",
    ]
    assert [project.run("flows/main.yaml").status for _ in range(3)] == ["failed"] * 3
    assert "has halted" in project("upgrade").out
    ran = project("run", "flows/main.yaml", "--locked", "--json")
    assert ran.json["outputs"] == {"total": 1}
    assert ran.json["warnings"][0]["code"] == "canary-halted"
