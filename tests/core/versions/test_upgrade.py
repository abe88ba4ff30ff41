"""`upgrade`."""

import json
import random
import shutil
import time

import pytest

from kit import finish, skill_files

OLD = "inputs: {text: string, n: {type: integer, default: 1}}\noutputs: {words: integer, longest: string, card: {type: object, properties: {a: string, b: string}}}"  # fmt: skip
CODE = "def main(**_): return {'words': 1, 'longest': 'a', 'other': 'b', 'card': {}}"
FLOW = """\
\ufeff# Counts. text/count@1.0.0 is named here too.
inputs: {s: string}
steps:
  one:   {uses: "text/count@1.0.0",   with: {text: é}}  # aligned
  two:
    uses: &pin text/count@1.0.0
    with: {text: "${{ inputs.s }}"}
  three: {uses: *pin, with: {text: "${{ item }}", n: 2}, for_each: [a]}
outputs:
  result: ${{ READ }}
"""


def count(project, version, contract=OLD, folder=None):
    project.skill(
        "count", contract, CODE, pack="text", version=version, folder=folder or f"v{version}".replace(".", "_")
    )


def write_flow(project, name="main", read="steps.one.outputs.words"):
    return project.write(f"flows/{name}.yaml", FLOW.replace("READ", read).replace("\n", "\r\n").encode())


def files(project):
    return {
        path.name: path.read_bytes() for path in [*project.root.glob("flows/*.yaml"), project.root / "skillpin.lock"]
    }


@pytest.fixture
def twenty(project):
    count(project, "1.0.0")
    for number in range(20):
        write_flow(project, f"f{number}")
    project("lock")
    count(project, "1.1.0")
    count(project, "2.0.0-rc.1")
    return files(project)


def moved(content):
    return content.replace(b'count@1.0.0"', b'count@1.1.0"').replace(b"pin text/count@1.0.0", b"pin text/count@1.1.0")


def test_one_command_previews_and_moves_twenty_flows_keeping_comments_and_layout(project, twenty):
    preview = project("upgrade", "--dry-run").out
    assert "flows/f7.yaml:4: text/count@1.0.0 can move to text/count@1.1.0\n" in preview
    assert preview.endswith("20 pins can move. Nothing was changed.\n")
    assert files(project) == twenty
    assert project("upgrade", "text").code == 0
    assert {**files(project), "skillpin.lock": b""} == {
        **{name: moved(content) for name, content in twenty.items()},
        "skillpin.lock": b"",
    }
    assert list(json.loads(project.read("skillpin.lock"))["pins"]) == ["text/count@1.1.0"]
    assert project("run", "flows/f0.yaml", "--locked", "-i", "s=a").code == 0


def test_one_flow_can_try_a_version_first(project, twenty):
    project("upgrade", "--flow", "flows/f3.yaml")
    assert sorted(name for name, content in files(project).items() if content != twenty[name]) == [
        "f3.yaml",
        "skillpin.lock",
    ]
    assert list(json.loads(project.read("skillpin.lock"))["pins"]) == ["text/count@1.0.0", "text/count@1.1.0"]


@pytest.mark.parametrize(
    ("old", "new", "read", "reasons"),
    [
        ("longest: string, ", "", "steps.one.outputs.words", []),
        ("longest: string, ", "", "steps.three.outputs | map(attribute='words') | sum + steps.three.outputs | length", []),
        ("longest: string, ", "", "steps.one.outputs.longest", [(10, 'output "longest" was removed')]),
        ("longest: string, ", "", "steps.three.outputs", [(10, 'output "longest" was removed')]),
        ("words: integer", "words: number", "steps.two.outputs.words", [(10, 'output "words" was an integer, and is now a number')]),
        ("a: string", "a: integer", "steps.two.outputs.card.b", []),
        ("a: string", "a: integer", "steps.two.outputs.card", [(10, 'output "card.a" was a string, and is now an integer')]),
        ("default: 1", "default: 2", "1", [(4, 'input "n" now defaults to 2, not 1'), (6, 'input "n" now defaults to 2, not 1')]),
        ("default: 1", "default: 1, maximum: 2", "1", []),
        ("default: 1", "default: 1, maximum: 1", "1", [(8, 'input "n" was an integer, and is now an integer with at most 1')]),
        ("text: string", "text: {type: string, maxLength: 9}", "1", [(line, 'input "text" was a string, and is now a string with at most 9 characters') for line in (7, 8)]),
    ],
)  # fmt: skip
def test_a_flow_is_judged_by_what_it_really_uses(project, old, new, read, reasons):
    count(project, "1.0.0", OLD + "\ndeprecated: Use 2.0.0.")
    count(project, "2.0.0", OLD.replace(old, new))
    write_flow(project, read=read)
    (flow,) = project("upgrade", "--json").json["flows"]
    assert [(why["line"], why["message"]) for block in flow["blocked"] for why in block["reasons"]] == reasons
    assert (len(flow["moves"]), len(flow["deprecated"])) == ((0, 1) if reasons else (1, 0))
    assert project("check").code == 0


def test_a_pin_goes_as_far_as_it_safely_can(project):
    for version, contract in (("1.0.0", OLD), ("1.1.0", OLD), ("2.0.0", OLD.replace("words", "count"))):
        count(project, version, contract)
    write_flow(project)
    assert project("upgrade").out == (
        "flows/main.yaml:4: text/count@1.0.0 moved to text/count@1.1.0\n"
        "flows/main.yaml:4: text/count@1.0.0 cannot move to text/count@2.0.0\n"
        '  flows/main.yaml:10: output "words" was removed\n'
        "1 pin moved.\n"
    )


def test_a_pin_that_is_no_longer_at_hand_moves_if_the_flow_then_checks(project):
    count(project, "2.0.0", OLD.replace("longest", "other"))
    write_flow(project, "fits")
    write_flow(project, "stuck", "steps.one.outputs.longest")
    flows = project("upgrade", "--json").json["flows"]
    assert [(len(flow["moves"]), len(flow["blocked"])) for flow in flows] == [(1, 0), (0, 1)]
    assert project("run", "flows/fits.yaml", "--locked", "-i", "s=a").code == 0


def test_a_release_that_breaks_a_locked_version_is_refused_whole(project, env):
    env.install(env.release("text", "1.0.0", skill_files("count", OLD, CODE)))
    write_flow(project)
    project("lock")
    before = files(project)
    env.install(env.release("text", "1.0.1", skill_files("count", OLD.replace("longest", "other"), CODE)))
    refused = project("upgrade", "--json")
    assert (refused.code, refused.json["applied"], files(project)) == (2, False, before)
    assert [fault["hint"] for fault in refused.json["faults"]] == ["Give the changed skill the version 2.0.0."]


def test_a_file_that_cannot_be_written_leaves_every_file_as_it_was(project, twenty):
    (project.root / "flows/.f9.yaml.tmp").mkdir()
    assert (project("upgrade", "--json").codes, files(project)) == (["unwritable"], twenty)


DIES = """
import os, sys
from skillpin_plugins.cli.main import main
left = [int(sys.argv.pop(1))]
def count(event, arguments):
    if event == "os.rename":
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


@pytest.mark.parametrize("renames", [0, 1, 2, 3, 12, 22])
def test_a_killed_upgrade_is_all_or_nothing(project, twenty, renames):
    assert finish(project.start_python("-c", DIES, renames, "upgrade")).code == -9
    assert all(
        content in (twenty[name], moved(twenty[name]))
        for name, content in files(project).items()
        if name != "skillpin.lock"
    )
    assert project("check").code == 0
    changed = [content != twenty[name] for name, content in files(project).items()]
    assert changed == [renames > 2] * 21  # Two snapshots and the intent come first.


@pytest.mark.cold  # The moments allow for the time that Python takes to start.
def test_commands_at_once_or_killed_at_random_leave_every_file_whole(project, twenty):
    moments = random.Random(3)
    for _ in range(4):
        doomed = [project.start(*command) for command in (["lock", "--vendor"], ["sync"], ["upgrade"])]
        time.sleep(moments.uniform(0.3, 1))
        for process in doomed:
            process.kill()
            finish(process)
    together = [project.start(*command) for command in (["upgrade"], ["upgrade"], ["lock", "--vendor"], ["gc"])]
    assert [finish(each).code for each in together] == [0] * 4
    assert all(files(project)[name] == moved(content) for name, content in twenty.items() if name != "skillpin.lock")
    assert project("run", "flows/f0.yaml", "--locked", "-i", "s=a").code == 0


def test_nothing_moves_while_the_locked_code_is_not_at_hand(project):
    count(project, "1.0.0", folder="count")
    write_flow(project)
    project("lock")
    count(project, "2.0.0", folder="count")
    shutil.rmtree(project.root / ".skillpin")
    before = files(project)
    assert (set(project("upgrade", "--json").codes), files(project)) == ({"not-synced"}, before)


def test_a_pin_inside_a_working_pack_is_reported(project):
    count(project, "1.0.0")
    count(project, "1.1.0")
    project.write("skill_packs/own/pack.yaml", "name: own\nversion: 1.0.0")
    project.write("skill_packs/own/skill.yaml", "name: it\nversion: 1.0.0\nflow: flow.yaml")
    project.write("skill_packs/own/flow.yaml", "steps: {a: {uses: text/count@1.0.0, with: {text: a}}}")
    project.flow("steps: {a: {uses: own/it@1.0.0}}")
    (fault,) = project("upgrade", "--json").json["faults"]
    assert (fault["file"], fault["message"]) == (
        "skill_packs/own/flow.yaml",
        "own/it@1.0.0 uses text/count@1.0.0, and text/count@1.1.0 is at hand",
    )


def shop(env, version, price="1"):
    files = skill_files("price", "", f"def main(): {price}") | skill_files("tax", "", "def main(): ...")
    env.install(env.release("shop", version, files))


@pytest.fixture
def locked_shop(project, env):
    shop(env, "1.0.0")
    project.flow("steps: {a: {uses: shop/price@1.0.0}, b: {uses: shop/tax@1.0.0}}")
    project.flow("steps: {a: {uses: shop/price@1.0.0}}", "other")
    project("lock")


def test_code_that_changed_under_a_pin_is_named(project, env, locked_shop):
    shop(env, "1.1.0", price="2")
    message = "the code under shop/price@1.0.0 changed: price/code.py"
    assert project("upgrade", "--dry-run").out == (
        f"shop/price@1.0.0: its code can move from pack version 1.0.0 to 1.1.0\n  {message}\n"
        "shop/tax@1.0.0: its code can move from pack version 1.0.0 to 1.1.0\n"
        "2 pins can move. Nothing was changed.\n"
    )
    assert project("upgrade", "--json").json["changed"] == [
        {"pin": "shop/price@1.0.0", "certain": True, "message": message}
    ]


def test_an_edit_to_a_working_pack_is_named_even_if_its_old_code_is_gone(project):
    count(project, "1.0.0")
    write_flow(project)
    project("lock")
    shutil.rmtree(project.root / ".skillpin")
    project.write("skill_packs/text/v1_0_0/code.py", CODE + "\n# More.")
    (changed,) = project("upgrade", "--json").json["changed"]
    assert not changed["certain"]
    assert "v1_0_0/code.py" in changed["message"]


def test_a_locked_pin_that_stays_is_given_its_reason(project, env, locked_shop):
    assert project("upgrade").out.startswith("Nothing newer is at hand.")
    assert project("upgrade", "std").out.startswith('No flow uses a pin of pack "std".')
    shop(env, "1.1.0", price="2")
    assert project("upgrade", "--flow", "flows/other.yaml").out == (
        "shop/price@1.0.0 stays: the lock has one digest for a pin, and flows/main.yaml uses it too. "
        "To move it to pack version 1.1.0 for all, leave out --flow\n0 pins moved.\n"
    )
    shop(env, "0.9.0")
    assert "the installed release, 0.9.0, is older than the locked 1.0.0" in project("upgrade").out
    env.install(env.release("shop", "2.0.0", skill_files("price", "", "def main(): ...", "2.0.0-rc.1")))
    assert project("upgrade", "--json").json["held"] == [
        {"pin": "shop/price@1.0.0", "reason": "2.0.0-rc.1 is a pre-release, which you have to pin yourself"},
        {"pin": "shop/tax@1.0.0", "reason": "the installed release, 2.0.0, no longer has this skill"},
    ]
    env.uninstall("acme-shop")
    assert 'pack "shop" is not installed' in project("upgrade").out


def test_a_version_that_is_switched_off_is_given_as_the_reason(project):
    count(project, "1.0.0")
    count(project, "1.1.0")
    write_flow(project)
    project.write("skillpin.yaml", "disable: text/count@1.1.0")
    assert project("upgrade").out.startswith("text/count@1.0.0 stays: 1.1.0 is switched off by `disable:`\n")
