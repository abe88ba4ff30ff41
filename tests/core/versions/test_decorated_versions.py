"""Decorated functions under the lock, in wheels, and in the judgement of what has changed."""

import shutil

import pytest

import skillpin
from kit import Folder, build_wheel, ended

FILE = "skill_packs/tools.py"
TOOLS = '''\
"""Tools, in modules."""
import skillpin
__version__ = "1.0.0"
RATE = 2
def helper(x): return x * RATE
@skillpin.skill("1.0.0", effects="none", cache="1d")
def twice(x: int) -> int:
    """Double it."""
    return helper(x)
@skillpin.skill(effects="none")
def other(x: int) -> int:
    return x + 1
if __name__ == "__main__":
    print(other(1))
'''
EDITS = [
    ("x + 1", "x + 2", False),
    ('__version__ = "1.0.0"', '__version__ = "1.1.0"', False),
    ("RATE = 2", "# Fixed.\nRATE = (2)", False),
    ("if __name__", "@skillpin.skill\ndef new(): ...\nif __name__", False),
    ("RATE = 2", "RATE = 3", True),
    ("x * RATE", "RATE * x", True),
    ("helper(x)\n@", "helper(x) + 0\n@", True),
    ("RATE = 2", "RATE = 2\nimport os", True),
]


@pytest.mark.parametrize(("old", "new", "is_changed"), EDITS)
def test_only_what_a_function_can_reach_counts_as_its_code(project, old, new, is_changed):
    project.write("old/tools.py", TOOLS)
    project.write(FILE, TOOLS)
    first = project.run("tools/twice", x=1)
    project.write(FILE, TOOLS.replace(old, new))
    assert (project.run("tools/twice", x=1).steps["twice"].get("reused_from") != first.id) == is_changed
    with skillpin.Project() as opened:
        assert (opened.diff("old/tools.py", "tools/twice").data["bump"] == "patch") == is_changed


@pytest.mark.parametrize("call", ["other(x)", "globals()['oth' + 'er'](x)", "TABLE[0](x)", "REGISTERED[0](x)"])
def test_a_function_that_may_be_called_counts(project, call):
    source = TOOLS.replace("helper(x)\n@", f"{call}\n@")
    if "TABLE" in call:
        source += "TABLE = [other]\n"
    if "REGISTERED" in call:
        source = source.replace("RATE = 2", "REGISTERED = []").replace(
            "def other", "@(lambda f: REGISTERED.append(f) or f)\ndef other"
        )
    project.write("old/tools.py", source)
    project.write(FILE, source.replace("x + 1", "x + 2"))
    with skillpin.Project() as opened:
        rows = opened.diff("old/tools.py", "tools/twice").data["changes"]
    assert [row["message"] for row in rows] == ["the code under tools/twice@1.0.0 changed: tools.py"]


def test_two_versions_in_one_file_differ(project):
    project.write(
        FILE, TOOLS.replace('skill(effects="none")', 'skill("1.0.1", name="twice", effects="none", cache="1d")')
    )
    with skillpin.Project() as opened:
        assert (
            "implementation changed"
            in opened.diff("tools/twice@1.0.0", "tools/twice@1.0.1").data["changes"][0]["message"]
        )


def test_a_bump_alone_changes_no_code_and_a_replay_finds_what_did(project):
    source = TOOLS.replace('effects="none", cache="1d"', 'effects="writes"')
    project.write(FILE, source)
    project.run("tools/twice", x=1)
    project.run("tools/other", x=1)
    project.write(FILE, source.replace('skill("1.0.0"', 'skill("1.0.1"').replace("x + 1", "x + 2"))
    with skillpin.Project() as opened:
        assert ended(opened.replay("tools/twice@1.0.0")).data["same"] == 1
        assert ended(opened.replay("tools/other@1.0.0")).data["different"] == 1


def test_a_locked_pin_outlives_its_function_and_upgrade_moves_it(project, tmp_path):
    project.write(FILE, TOOLS)
    flow = project.flow(
        "steps: {a: {uses: tools/twice@1.0.0, with: {x: 5}}}\noutputs: {y: '${{ steps.a.outputs.result }}'}"
    )
    with skillpin.Project() as opened:
        assert opened.lock(vendor=True).faults == []
    project.write(FILE, TOOLS.replace("twice(x: int)", "twice(x: str)"))
    assert "breaking-change" in [code for code, _ in project.faults()]
    project.write(FILE, TOOLS.replace('skill("1.0.0"', 'skill("1.1.0"').replace("RATE = 2", "RATE = 3"))
    shutil.rmtree(project.root / ".skillpin")
    with skillpin.Project() as opened:
        assert [row["from"] for row in opened.sync().data["snapshots"]] == ["vendor"]
    assert project.run(flow).outputs == {"y": 10}
    with skillpin.Project() as opened:
        opened.upgrade()
    assert "tools/twice@1.1.0" in project.read(flow)
    assert project.run(flow).outputs == {"y": 15}


def test_a_replay_tries_another_file(project):
    project.write(FILE, TOOLS)
    project.run("tools/other", x=1)
    project.write("next/tools.py", TOOLS.replace("x + 1", "x + 2"))
    with skillpin.Project() as opened:
        assert ended(opened.replay("tools/other@1.0.0", with_="next/tools.py")).data["different"] == 1


def release(env, version, file, *, contracts=False):
    """Build a wheel with no YAML, whose one skill adds the version's minor number."""
    source = Folder(env.folder / f"source-{version}")
    source.write(
        "pyproject.toml",
        "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
        f"[project]\nname = 'acme-tools'\nversion = '{version}'\n[project.entry-points.'skillpin.packs']\ntools = 'acme_tools'\n"
        "[tool.hatch.build.targets.wheel]\ninclude = ['acme_tools*']",
    )
    code = f"from skillpin import skill\n@skill\ndef add(x: int) -> int: return x + {version.split('.')[1]}"
    path = source.write(file, code)
    if contracts:
        with skillpin.Project(source.root) as opened:
            assert opened.fix(path).data["files"]
    return build_wheel(source.root, env.wheels)


@pytest.mark.parametrize("file", [pytest.param("acme_tools.py", marks=pytest.mark.long), "acme_tools/more/skills.py"])
def test_an_entry_point_may_name_a_module_or_a_package_with_no_yaml(env, project, file):
    env.install(release(env, "1.2", file))
    assert project("run", "tools/add@1.2.0", "-i", "x=1", "--json").json["outputs"] == {"result": 3}


@pytest.mark.long
@pytest.mark.parametrize("file", ["acme_tools.py", "acme_tools/more/skills.py"])
def test_an_installed_module_or_package_keeps_its_pins_through_an_upgrade(env, project, file):
    env.install(release(env, "1.1", file))
    flow = project.flow(
        "steps: {a: {uses: tools/add@1.1.0, with: {x: 1}}}\noutputs: {y: '${{ steps.a.outputs.result }}'}"
    )
    assert project("lock").code == 0
    env.install(release(env, "1.2", file))
    shutil.rmtree(project.root / ".skillpin")
    synced = project("sync", "--find-links", env.wheels, "--json")
    assert [row["from"] for row in synced.json["snapshots"]] == ["index"], synced.out
    assert project("run", flow, "--json").json["outputs"] == {"y": 2}
    assert project("run", "tools/add@1.2.0", "-i", "x=1", "--json").json["outputs"] == {"result": 3}


@pytest.mark.services
def test_check_wheel_asks_a_module_for_its_contracts(env, project):
    release(env, "1.1.0", "acme_tools.py")
    source = env.folder / "source-1.1.0"
    assert project("check", "--wheel", source, "--json").codes == ["no-contracts"]
    assert project("check", "--wheel", source, "--fix", "--json").codes == []


@pytest.mark.long
@pytest.mark.parametrize("file", ["acme_tools.py", "acme_tools/__init__.py"])
def test_an_isolated_wheel_is_described_and_run_in_its_own_environment(env, project, file):
    project.write("skillpin.yaml", f"isolate: {{tools: {release(env, '1.1', file)}}}")
    assert project.run("tools/add@1.1.0", x=1).outputs == {"result": 2}


@pytest.mark.parametrize("file", ["acme_tools.py", "acme_tools/__init__.py"])
def test_diff_runs_no_code_from_a_wheel(env, project, file):
    without = release(env, "1.0.0", file)
    with skillpin.Project() as opened:
        with pytest.raises(skillpin.CheckError, match="no-contracts"):
            opened.diff(without, without)
        shutil.unpack_archive(without, "unzipped", "zip")
        assert opened.diff("unzipped", "unzipped").data["bump"] == "none"
        if file == "acme_tools.py":
            old, new = (release(env, version, file, contracts=True) for version in ("1.1.0", "1.2.0"))
            report = opened.diff(old, new)
            assert (report.data["bump"], report.faults) == ("patch", [])
