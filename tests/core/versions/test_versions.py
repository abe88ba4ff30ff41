"""A pin survives every upgrade: lock, sync, vendor and gc, with real wheels."""

import json
import shutil
import signal

import pytest

from kit import Environment, Folder, finish, pack_distribution, skill_files, wait_for

LAZY = "def main():\n    from acme_text.helpers import WHO\n    return WHO"


def text(env, version, who=None, skill=None, contract="outputs: {who: string}", code=LAZY, **more):
    """A wheel of the pack `text`, whose skill `who` says which code ran."""
    files = {**skill_files("who", contract, code, skill or version), "helpers.py": f"WHO = {who or version!r}"}
    return env.release("text", version, files, **more)


def flow(project, name, *versions, pack="text"):
    steps = "".join(f"  s{n}: {{uses: {pack}/who@{version}}}\n" for n, version in enumerate(versions))
    outputs = ", ".join(f"'${{{{ steps.s{n}.outputs.who }}}}'" for n in range(len(versions)))
    return project.flow(f"steps:\n{steps}outputs:\n  all: [{outputs}]\n", name)


def result(project, *arguments):
    document = project("run", *arguments, "--json").json
    return (document.get("outputs") or {}).get("all") or [fault["code"] for fault in document["faults"]]


def checkout(project, tmp_path):
    """The project's committed files, in a new environment without any pack."""
    shutil.copytree(project.root, tmp_path / "second", ignore=shutil.ignore_patterns(".skillpin"))
    return Folder(tmp_path / "second", Environment(tmp_path / "second-env").python)


OFFLINE = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}


@pytest.fixture
def upgraded(project, env):
    """flows/old.yaml is locked on 1.0.0, and 2.0.0 is installed."""
    env.install("--find-links", text(env, "1.0.0").parent, "acme-text")
    flow(project, "old", "1.0.0")
    assert project("lock").out == "added text/who@1.0.0\nskillpin.lock holds 1 pin.\n"
    env.install("--find-links", text(env, "2.0.0").parent, "acme-text")


def test_without_a_lock_an_upgrade_is_refused_with_the_way_back(project, env):
    env.install(text(env, "2.0.0"))
    (fault,) = project("run", flow(project, "old", "1.0.0"), "--json").json["faults"]
    assert fault["message"] == "text/who@1.0.0 is not at hand"
    assert "Versions at hand: 2.0.0." in fault["hint"]
    assert "pip install 'acme-text<2.0.0'" in fault["hint"]


def test_old_new_and_both_run_here_and_on_an_empty_checkout(project, env, upgraded, tmp_path):
    flows = ["flows/old.yaml", flow(project, "new", "2.0.0"), flow(project, "both", "1.0.0", "2.0.0")]
    expected = [["1.0.0"], ["2.0.0"], ["1.0.0", "2.0.0"]]
    assert [result(project, each) for each in flows] == expected
    assert result(project, flows[1], "--locked") == ["not-locked"]
    project("lock")

    ways_to_the_wheels = {
        "pip": ([], {"PIP_FIND_LINKS": str(env.wheels)}),
        "uv": ([], {"UV_FIND_LINKS": str(env.wheels)}),
        "flag": (["--find-links", env.wheels], {}),
    }
    for way, (flags, settings) in ways_to_the_wheels.items():
        second = checkout(project, tmp_path / way)
        assert result(second, flows[0], "--locked") == ["not-synced"]
        synced = second("sync", *flags, env={**OFFLINE, **settings})
        assert (synced.code, synced.out) == (0, "text  1.0.0  from the index\ntext  2.0.0  from the index\n"), way
        assert [result(second, each, "--locked") for each in flows] == expected
        assert not list((tmp_path / way).glob("second-env/**/acme_text"))
        second("lock")
        assert second.read("skillpin.lock") == project.read("skillpin.lock")


def test_the_lock_is_sorted_and_says_nothing_of_this_machine(project, env, upgraded, tmp_path):
    content = project.read("skillpin.lock")
    assert content == json.dumps(json.loads(content), indent=2, sort_keys=True) + "\n"
    assert str(tmp_path) not in content
    assert (
        json.loads(content)["pins"]["text/who@1.0.0"].items()
        >= {"pack_version": "1.0.0", "distribution": "acme-text"}.items()
    )


def test_list_shows_each_version_its_origin_and_its_flows(project, upgraded):
    def rows(*flags):
        return [
            (s["pin"], s["origin"], s["used_by"])
            for s in project("list", *flags, "--json").json["skills"]
            if s["pin"][:4] == "text"
        ]

    assert rows() == [("text/who@1.0.0", "locked", ["flows/old.yaml"]), ("text/who@2.0.0", "released", [])]
    assert rows("--unused") == rows()[1:]


def test_only_upgrade_moves_a_released_digest(project, env):
    env.install(text(env, "1.0.0"))
    old = flow(project, "old", "1.0.0")
    project("lock")
    env.install(text(env, "1.0.1", skill="1.0.0"))
    project("lock")
    assert result(project, old) == ["1.0.0"]
    assert project("upgrade", "--json").json["relocked"] == [{"pin": "text/who@1.0.0", "from": "1.0.0", "to": "1.0.1"}]
    assert result(project, old, "--locked") == ["1.0.1"]


def test_a_locked_pin_never_falls_through_to_other_code(project, env, upgraded):
    env.install(text(env, "2.1.0", skill="1.0.0"))
    (helper,) = project.root.glob(".skillpin/store/*/helpers.py")
    helper.write_text("WHO = 'tampered'")
    (fault,) = project("run", "flows/old.yaml", "--json").json["faults"]
    assert fault["message"] == 'the stored code of pack "text" 1.0.0 was changed, in helpers.py'
    assert project("sync", "-f", env.wheels, env=OFFLINE).code == 0
    assert result(project, "flows/old.yaml") == ["1.0.0"]
    shutil.rmtree(project.root / ".skillpin")
    assert result(project, "flows/old.yaml") == ["not-synced"]


def test_sync_verifies_the_digest_runs_no_code_and_names_what_it_could_not_get(project, env, upgraded, tmp_path):
    flow(project, "new", "2.0.0")
    project("lock")
    text(env, "1.0.0", who="republished")
    second = checkout(project, tmp_path)
    synced = second("sync", "-f", env.wheels, "--json", env=OFFLINE)
    assert (synced.code, sorted(each["from"] for each in synced.json["snapshots"])) == (2, ["index", "missing"])
    (fault,) = synced.json["faults"]
    assert fault["message"] == 'cannot get the locked code of pack "text" 1.0.0 (acme-text)'
    assert "does not have the locked digest: it differs in helpers.py" in fault["hint"]


def test_a_locked_pin_runs_uninstalled_unless_switched_off_or_short_of_a_library(project, env):
    env.install_plugin("library", "")
    env.install(text(env, "1.0.0", code="import acme_library\n" + LAZY, dependencies=["acme-library>=1"]))
    old = flow(project, "old", "1.0.0")
    project("lock")
    env.uninstall("acme-text")
    assert result(project, old) == ["1.0.0"]
    env.uninstall("acme-library")
    drift, failure = project("run", old, "--json").json["faults"]
    assert drift["message"].endswith("acme-library 1.0.0 -> none")
    assert failure["hint"] == "Install what it needs: `pip install 'acme-library>=1'`."
    project.write("skillpin.yaml", "disable: [text]")
    assert result(project, old, "--locked") == ["disabled"]


def test_the_lock_reaches_through_flow_skills_whose_own_pins_stay_in_their_snapshot(project, env):
    def both(version):
        steps = "steps: {a: {uses: text/who@1.0.0}, b: {uses: other/who@1.0.0}, c: {uses: std/glob@1.0.0, with: {pattern: x}}}"
        return {
            **skill_files("who", "outputs: {who: string}", f"def main(): return '{version}'"),
            "both/skill.yaml": f"name: both\nversion: {version}\nflow: flow.yaml\noutputs: {{all: array}}",
            "both/flow.yaml": steps + "\noutputs: {all: ['${{ steps.a.outputs.who }}', '${{ steps.b.outputs.who }}']}",
        }

    env.install(
        env.release("text", "1.0.0", both("1.0.0")),
        env.release("other", "1.0.0", skill_files("who", "outputs: {who: string}", "def main(): return 'other'")),
    )
    project.flow("steps: {a: {uses: text/both@1.0.0}}")
    assert project("lock", "--json").json["pins"] == [
        "other/who@1.0.0",
        "std/glob@1.0.0",
        "text/both@1.0.0",
        "text/who@1.0.0",
    ]
    assert json.loads(project.read("skillpin.lock"))["pins"]["std/glob@1.0.0"]["digest"] is None
    env.uninstall("acme-other")
    env.install(env.release("text", "2.0.0", both("2.0.0")))
    assert (result(project, "text/both@1.0.0"), result(project, "text/both@2.0.0")) == (
        ["1.0.0", "other"],
        ["2.0.0", "other"],
    )
    project.flow("steps: {a: {uses: text/who@1.0.0}}")
    assert len(project("lock", "--json").json["removed"]) == 3


def working(
    project,
    version="1.0.0",
    contract="outputs: {who: string}",
    code="from ..helpers import WHO\ndef main(**_): return WHO",
):
    project.skill("who", contract, code, pack="text", version=version)
    project.write("skill_packs/text/helpers.py", f"WHO = {version!r}")


@pytest.mark.parametrize("file", ["helpers.py", "who/code.py", "new.sh"])
def test_locked_refuses_an_edit_and_names_the_file(project, file):
    working(project)
    old = flow(project, "old", "1.0.0")
    project("lock")
    with (project.root / "skill_packs/text" / file).open("a") as edited:
        edited.write("\n# edited")
    (fault,) = project("run", old, "--locked", "--json").json["faults"]
    assert fault["message"] == f'pack "text" differs from skillpin.lock in {file}'
    assert result(project, old) == ["1.0.0"]
    assert project("lock", "--json").json["refreshed"] == ["text/who@1.0.0"]
    assert result(project, old, "--locked") == ["1.0.0"]


def test_a_breaking_edit_under_a_locked_version_warns_and_lock_refuses_it(project):
    working(project, contract="inputs: {x: {type: string, optional: true}}\noutputs: {who: string}")
    old = flow(project, "old", "1.0.0")
    project("lock")
    before = project.read("skillpin.lock")
    working(project)
    ran = project("run", old, "--json")
    assert (ran.code, [(fault["severity"], fault["hint"]) for fault in ran.json["faults"]]) == (
        0,
        [("warning", "Give the changed skill the version 2.0.0.")],
    )
    refused = project("lock", "--json")
    assert (refused.code, refused.codes, project.read("skillpin.lock")) == (2, ["breaking-change"], before)
    assert 'input "x" was removed' in refused.json["faults"][0]["message"]
    assert project("lock", "--force").code == 0
    assert project("check", "--json").codes == []


def test_code_that_no_index_has_is_vendored(project, env, tmp_path):
    working(project)
    env.install(
        env.release("other", "1.0.0", skill_files("who", "outputs: {who: string}", "def main(): return 'other'"))
    )
    flows = flow(project, "old", "1.0.0"), flow(project, "other", "1.0.0", pack="other")
    assert project("lock", "--json").codes == ["on-no-index"]
    working(project, "2.0.0")
    ran = project("run", flows[0], "--json")
    assert (ran.json["outputs"], ran.codes) == ({"all": ["1.0.0"]}, ["moved-on"])
    assert project("lock", "--json").codes.count("on-no-index") == 2
    vendored = project("lock", "--vendor", "--json")
    assert (vendored.json["vendored"], vendored.codes) == (["other 1.0.0", "text 1.0.0"], ["moved-on"])
    second = checkout(project, tmp_path)
    assert second("sync", env=OFFLINE).out == "other  1.0.0  from skillpin.vendor\ntext   1.0.0  from skillpin.vendor\n"
    assert [result(second, each, "--locked") for each in flows] == [["1.0.0"], ["other"]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lock: lock.replace('  "pins"', '<<<<<<< HEAD\n  "pins"'), "the lock has merge-conflict marks"),
        (lambda lock: lock[: len(lock) // 2], "the lock is damaged: it is cut short"),
        (lambda lock: "", "the lock is damaged: it is cut short"),
        (lambda lock: lock.replace('"format": 2', '"format": 3'), "the format of the lock is 3, and this skillpin reads up to format 2"),
        (lambda lock: lock.replace('"v1-', '"v7-'), "the format of the lock's digests is 7, and this skillpin reads up to format 1"),
        (lambda lock: lock.replace('"pins"', '"pinz"'), "the lock is damaged: pin"),
        (lambda lock: lock.replace('"digest": "v1-', '"digest": "v1-0'), "the lock is damaged: it has no snapshot of text/who@1.0.0"),
        (lambda lock: lock.replace('"package": "text"', '"package": "../x"'), "the lock is damaged: snapshots."),
    ],
)  # fmt: skip
def test_a_spoilt_lock_is_refused_with_the_cause_and_left_alone(project, spoil, message):
    working(project)
    old = flow(project, "old", "1.0.0")
    project("lock")
    spoilt = project.write("skillpin.lock", spoil(project.read("skillpin.lock")).encode()).read_text()
    for command in (["run", old], ["lock"], ["gc"]):
        (fault,) = project(*command, "--json").json["faults"]
        assert (fault["file"], fault["message"][: len(message)], bool(fault["hint"])) == (
            "skillpin.lock",
            message,
            True,
        )
    assert project.read("skillpin.lock") == spoilt


def test_a_lock_saved_by_windows_is_the_same_lock(project):
    working(project)
    old = flow(project, "old", "1.0.0")
    project("lock")
    project.write("skillpin.lock", project.read("skillpin.lock").replace("\n", "\r\n").encode("utf-8-sig"))
    assert result(project, old, "--locked") == ["1.0.0"]


def test_gc_keeps_what_the_lock_an_unfinished_run_and_a_live_process_need(project):
    def digest():
        return project("show", "text/who", "--json").json["digest"]

    def stored():
        return {entry.name for entry in project.root.glob(".skillpin/store/*")}

    old, digests = flow(project, "old", "1.0.0"), {}
    for fate, body in {"locked": "return 'a'", "succeeded": "return 'b'", "failed": "raise ValueError"}.items():
        working(project, code=f"def main(): {body}")
        digests[fate] = digest()
        project(*(["lock"] if fate == "locked" else ["run", old]))
    working(project, code="import pathlib, time\npathlib.Path('importing').touch()\ntime.sleep(60)")
    live = project.start("check")
    wait_for((project.root / "importing").exists)
    assert digests["succeeded"] in project("gc", "--json").json["snapshots"]
    assert stored() >= {digests["locked"], digests["failed"], digest()}
    live.send_signal(signal.SIGKILL)
    finish(live)
    project("gc")
    assert stored() == {digests["locked"], digests["failed"]}


def test_gc_respects_the_lock_of_a_project_that_shares_the_store(project, tmp_path):
    shared = {"SKILLPIN_HOME": str(tmp_path / "home")}
    working(project)
    flow(project, "old", "1.0.0")
    project("lock", env=shared)
    assert Folder(tmp_path / "neighbour")("gc", "--json", env=shared).json["snapshots"] == []
    assert len(list(tmp_path.glob("home/store/*"))) == 1


def test_an_editable_install_outside_the_project_is_on_no_index(project, env):
    env.install(
        "-e",
        pack_distribution(
            env.folder / "src", "text", "1.0.0", skill_files("who", "outputs: {who: string}", "def main(): return 'x'")
        ),
    )
    flow(project, "old", "1.0.0")
    assert project("lock", "--json").codes == ["on-no-index"]
