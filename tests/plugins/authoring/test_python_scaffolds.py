"""What `init` and `new` write with `--python` checks, tests and installs as it is."""

import pytest

import skillpin
from kit import Folder
from skillpin_plugins.authoring import python_style

OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
ONE_SKILL = "from skillpin import skill\n\n\n@skill\ndef double(n: int) -> int:\n    return helper(n)\n"


def add_skill(project, name):
    with skillpin.Project(project.root) as opened:
        [pack] = [pack for pack in opened.packs() if pack.name == "tools"]
        return python_style.add_skill(opened, pack, name)


def test_a_new_project_has_a_pack_and_a_flow_that_uses_it(project):
    assert project("init", "--python", "--json").json["created"] == [
        "skillpin.yaml",
        "skill_packs/hello.py",
        "flows/hello.py",
    ]
    assert project("new", "skill", "wave", "--python").out == "changed skill_packs/hello.py\n"
    assert project("new", "skill", "nod", "--json").codes == ["usage"]
    assert project("new", "flow", "2026-q1", "--python").out == "created flows/2026-q1.py\n"
    assert project.faults() == []
    assert project("test").out == "4 passed, 0 failed\n"


def test_a_new_pack_ships_its_contracts(project, env, tmp_path):
    assert project("new", "pack", "my-tools", "--python").code == 0
    assert project("new", "skill", "class", "--python").code == 0
    assert not list(project.root.rglob("skill.yaml"))
    assert project("check", "--wheel", "skill_packs/my-tools", "--json", env=OFFLINE).json["faults"] == []
    env.install(project.root / "skill_packs/my-tools")
    user = Folder(tmp_path / "user", env.python)
    assert user("run", "my-tools/class@0.1.0", "-i", "name=Ada").out == "Hello, Ada!\n"


def test_a_first_flow_does_not_clash_with_what_is_there(project):
    project.skill("other", "", "def main(): ...", pack="hello")
    with skillpin.Project(project.root) as opened:
        [(path, text)] = python_style.first_files(opened).items()
        project.write(path, text)
        assert python_style.first_files(opened) == {}
    assert project.run("flows/hello.py").outputs == {"result": "Hello, world!"}


@pytest.mark.parametrize("name", ["wave", "two-words", "2nd", "_hidden", "str", "import", "skillpin"])
def test_any_name_can_be_appended_to_a_file_as_windows_saves_it(project, name):
    before = b"\xef\xbb\xbf" + ONE_SKILL.rstrip().replace("\n", "\r\n").encode()
    file = project.write("skill_packs/tools.py", before)
    add_skill(project, name)
    assert file.read_bytes().startswith(before)
    assert b"\n" not in file.read_bytes().replace(b"\r\n", b"")
    with skillpin.Project(project.root) as opened:
        assert list(opened.skill(f"tools/{name}@0.1.0").inputs.names) == ["name"]


def test_a_function_of_the_file_is_not_replaced(project):
    project.write("skill_packs/tools.py", ONE_SKILL)
    with pytest.raises(skillpin.CheckError, match='already has the word "helper"'):
        add_skill(project, "helper")
    assert project.read("skill_packs/tools.py") == ONE_SKILL


def test_a_changed_contract_is_not_accepted_in_passing(project):
    project.write("skill_packs/tools.py", ONE_SKILL)
    with skillpin.Project(project.root) as opened:
        opened.fix()
    committed = project.read("skill_packs/tools.contracts.json")
    project.write("skill_packs/tools.py", ONE_SKILL.replace("n: int", "n: str"))
    add_skill(project, "wave")
    assert project.read("skill_packs/tools.contracts.json") == committed
