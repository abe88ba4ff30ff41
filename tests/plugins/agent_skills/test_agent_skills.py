"""SKILL.md folders as a pack."""

import asyncio
import os
import shutil
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.extensions.skills.catalog import SkillCatalog

import skillpin
from kit import Folder, skill_md, wait_for
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.sdk.skill_md import strict


@pytest.fixture
def skills(project):
    project.write("skillpin.yaml", "agent_skills: {team: ../skills}\ndurability: normal\n")
    return Folder(project.root.parent / "skills")


def team(opened):
    return {str(skill.pin).removeprefix("team/"): skill for skill in opened.skills() if skill.pin.pack == "team"}


def read(project):
    """The description of each skill, and the warnings."""
    with skillpin.Project(project.root) as opened:
        faults = opened.check()
        assert [fault for fault in faults if fault.severity == "error"] == []
        return {pin: skill.description for pin, skill in team(opened).items()}, faults


def prompt_of(opened, name):
    return Prompt(opened.skill(f"team/{name}"))


@pytest.mark.parametrize(
    ("head", "pin", "description", "warnings"),
    [
        ("name: pdf\ndescription: Use when: x", "pdf@0.0.0", "Use when: x", [("yaml-syntax", 3)]),
        ("name: pdf\ndescription: Reads.\n  Use when: x # y\nversion: 1.2.3", "pdf@1.2.3", "Reads. Use when: x # y", [("yaml-syntax", 3)]),
        ('description: "Say "hi""\nname: pdf', "pdf@0.0.0", 'Say "hi"', [("yaml-syntax", 2)]),
        ("description: [TODO: say]", "pdf@0.0.0", "[TODO: say]", [("yaml-syntax", 2)]),
        ("description: >\n  Two\n  lines\nargument-hint: [a] [b]", "pdf@0.0.0", "Two lines", [("yaml-syntax", 5)]),
        ("description: ${{ env.HOME }} 😀 ---", "pdf@0.0.0", "${{ env.HOME }} 😀 ---", []),
        ("description: 2026-12-25\nupdated: 2026-12-25\nmodel: x\nallowed-tools: [Read, Grep]", "pdf@0.0.0", "2026-12-25", []),
        ("description: a\ndescription: b\nallowed-tools: Read, Grep", "pdf@0.0.0", "b", []),
        ("name: other\ndescription: d", "other@0.0.0", "d", []),
        ("name: pdf\nWhen to use: now\n(see: x: y)\ndescription: d", "pdf@0.0.0", "d", [("yaml-syntax", 2)]),
        ("name: 007\ndescription: d", "007@0.0.0", "d", []),
        ("name: Café PDF: Tools\ndescription: d", "cafe-pdf-tools@0.0.0", "d", [("bad-name", 2), ("yaml-syntax", 2)]),
        ("name: 文書\ndescription: d", "pdf@0.0.0", "d", [("bad-name", 2)]),
        ("description: d\nversion: 1.10", "pdf@1.10.0", "d", []),
        ("description: d\nmetadata:\n  version: v2.0.1-rc.1+build", "pdf@2.0.1-rc.1", "d", []),
        ("description: d\nversion: latest", "pdf@0.0.0", "d", [("bad-version", 3)]),
        ("name: pdf", "pdf@0.0.0", "Title", [("missing-key", 1)]),
    ],
)  # fmt: skip
def test_front_matter_is_read_leniently(project, skills, head, pin, description, warnings):
    skills.write("pdf/SKILL.md", f"---\n{head}\n---\n\n# Title\n".encode())
    loaded, faults = read(project)
    assert loaded == {pin: description}
    assert sorted((fault.code, fault.line) for fault in faults) == warnings


BODY = "Use {{x}} and ${HOME}, {% if %} {# and #}.\n\n---\n\nname: no\n\n---\nEnd."


@pytest.mark.parametrize(
    "content",
    [
        skill_md("pdf", BODY).encode(),
        b"\xef\xbb\xbf" + skill_md("pdf", BODY).replace("\n", "\r\n").encode(),
        b"\n\n" + skill_md("pdf", BODY).replace("---\n", "--- \n", 2).encode(),
        skill_md("pdf", f"  \n{BODY}\n  ").encode(),
        BODY.encode(),
    ],
)
def test_a_body_is_never_a_template(project, skills, content):
    skills.write("pdf/SKILL.md", content)
    with skillpin.Project(project.root) as opened:
        assert prompt_of(opened, "pdf").render({"task": "{{ 1 }}"}) == BODY + "\n\n## Task\n\n{{ 1 }}"


def test_skills_are_found_at_any_depth_and_own_only_their_files(project, skills):
    skills.write("SKILL.md", skill_md("top"))
    skills.write("a/v1.2/SKILL.md", skill_md("outer"))
    skills.write("a/v1.2/references/skill.md", "A page.")
    skills.write("a/v1.2/setup.py", "open('ran', 'w')")
    skills.write("a/v1.2/inner/SKILL.md", skill_md("inner"))
    elsewhere = Folder(project.root.parent / "elsewhere")
    elsewhere.write("SKILL.md", skill_md("linked"))
    elsewhere.write("x.bin", b"\xff\r\n")
    (skills.root / "linked").symlink_to(elsewhere.root)
    with skillpin.Project(project.root) as opened:
        assert opened.check() == []
        assert {pin: Prompt(skill).files() for pin, skill in team(opened).items()} == {
            "top@0.0.0": ["SKILL.md"],
            "outer@0.0.0": ["SKILL.md", "references/skill.md", "setup.py"],
            "inner@0.0.0": ["SKILL.md"],
            "linked@0.0.0": ["SKILL.md", "x.bin"],
        }
        assert prompt_of(opened, "linked").read("x.bin") == b"\xff\r\n"
    assert not (project.root / "ran").exists()


def test_a_repeated_name_stays_with_the_folder_of_that_name(project, skills):
    for folder, body in (("pdf", "One."), ("a/copy", "One."), ("a/fork", "Two.")):
        skills.write(f"{folder}/skill.md", skill_md("pdf", body))
    loaded, faults = read(project)
    assert list(loaded) == ["a-fork@0.0.0", "pdf@0.0.0"]
    assert [fault.message for fault in faults] == [
        'left out: "pdf" is also the name in ../../pdf/skill.md',
        '"pdf" is also the name in ../../pdf/skill.md, so this one is "a-fork"',
    ]


def test_one_bad_file_costs_only_itself(project, skills):
    skills.write("good/SKILL.md", skill_md("good"))
    skills.write("good/node_modules/x/SKILL.md", skill_md("library"))
    skills.write("good/pack.yaml", "kept: true")
    for name in ("pack.yaml", "good/skill.yaml", "good/back\\slash", os.fsdecode(b"good/caf\xe9"), "latin/a.txt"):
        skills.write(name, "not: [yaml")
    skills.write("latin/SKILL.md", b"\ncaf\xe9")
    skills.write("empty/SKILL.md", "")
    for name in ("huge/SKILL.md", "good/huge.bin"):
        os.truncate(skills.write(name, ""), 300 * 1024 * 1024)
    skills.write("many/SKILL.md", skill_md("many"))
    for number in range(16):
        os.truncate(skills.write(f"many/{number}.bin", ""), 16 * 1024 * 1024)
    (skills.root / "gone").mkdir()
    os.mkfifo(skills.root / "good/pipe")
    links = {
        "gone/SKILL.md": "nowhere",
        "good/self": "self",
        "good/up": "../..",
        "good/out": "../../project/skillpin.yaml",
    }
    for name, target in links.items():
        (skills.root / name).symlink_to(target)
    loaded, faults = read(project)
    assert list(loaded) == ["good@0.0.0"]
    assert all(fault.message.startswith("left out: ") and fault.hint for fault in faults)
    assert {os.path.relpath(fault.file, skills.root): fault.code for fault in faults} == {
        "empty/SKILL.md": "empty-file",
        "gone/SKILL.md": "unreadable-file",
        "huge/SKILL.md": "limit",
        "latin/SKILL.md": "encoding",
        "many/SKILL.md": "limit",
        "good/back\\slash": "bad-name",
        "good/caf\ufffd": "bad-name",
        "good/skill.yaml": "bad-name",
        "good/huge.bin": "limit",
        "good/out": "outside-skill",
        "good/pipe": "unreadable-file",
        "good/self": "unreadable-file",
        "good/up": "link-loop",
    }
    with skillpin.Project(project.root) as opened:
        assert prompt_of(opened, "good").files() == ["SKILL.md", "pack.yaml"]


PIECES = ["---\n", "\n", "name: ", "description: ", "version: ", "metadata:\n  ", "license: ", "allowed-tools: ", "&a ", "*a", "[", "]", "{", "}", '"', "'", ": ", "- ", "? ", "|", "  ", "\t", "\r", "1.2", "\\ud800", "\x00", "\x85", "!!x ", "<<: ", "x" * 1100]  # fmt: skip
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join)


@settings(max_examples=150)
@given(st.binary() | st.builds("---\n{}{}\n---\n{}".format, st.sampled_from(PIECES[1:8]), TEXTS, TEXTS).map(str.encode))
def test_any_bytes_give_a_skill_that_can_be_served_or_a_fault_with_a_place(content):
    with tempfile.TemporaryDirectory() as root:
        folder = Folder(root)
        folder.write("skillpin.yaml", "agent_skills: {team: skills}\ndisable: std")
        path = folder.write("skills/it/SKILL.md", content)
        with skillpin.Project(root) as opened:
            faults, loaded = opened.check(), team(opened)
            assert all((fault.file, fault.severity) == (str(path), "warning") and fault.hint for fault in faults)
            assert len(loaded) + sum(fault.message.startswith("left out") for fault in faults) == 1
            for skill in loaded.values():
                document = Prompt(skill).document
                text = strict.skill_md("it", skill.description, document.fields, document.body)
                assert list(SkillCatalog({"it/SKILL.md": text}).skills) == ["skill://it/SKILL.md"]


def test_a_pack_name_that_is_not_legal_is_refused_where_it_stands(project):
    project.write("skillpin.yaml", "\nagent_skills:\n  My Team: skills\n")
    with pytest.raises(skillpin.CheckError) as raised:
        project.check()
    [fault] = raised.value.faults
    assert fault.file == "skillpin.yaml"
    assert "My Team" in fault.message


def test_a_path_that_leads_to_no_skill_is_a_warning(project):
    project.write("skillpin.yaml", "agent_skills: {a: nowhere, b: skills}")
    project.write("skills/.hidden/SKILL.md", skill_md("hidden"))
    assert [fault.message for fault in read(project)[1]] == [
        'pack "a" is empty: this is no folder',
        'pack "b" is empty: this folder holds no SKILL.md',
    ]


def test_a_vendored_skill_serves_a_checkout_without_its_folder(project, skills):
    skills.write("pdf/SKILL.md", skill_md("pdf", "Locked."))
    skills.write("pdf/scripts/fill.py", "print(1)")
    flow = project.flow("steps: {a: {uses: team/pdf@0.0.0, with: {task: x}}}")
    assert [each["kind"] for each in project("list", "--json").json["skills"] if "team" in each["pin"]] == ["prompt"]
    assert project("lock", "--vendor", "--json").json["vendored"] == ["team 0.0.0"]

    skills.write("pdf/scripts/fill.py", "print(2)")
    [fault] = project("run", flow, "--locked", "--json").json["faults"]
    assert fault["message"] == 'pack "team" differs from skillpin.lock in pdf/scripts/fill.py'

    shutil.rmtree(skills.root)
    shutil.rmtree(project.root / ".skillpin")
    assert project("sync").code == 0
    with skillpin.Project(project.root, locked=True) as opened:
        prompt = prompt_of(opened, "pdf")
        assert (prompt.render({"task": ""}), prompt.read("scripts/fill.py")) == ("Locked.", b"print(1)")


def test_edits_go_live(project, skills):
    project.write("other/SKILL.md", skill_md("other"))
    skills.write("pdf/SKILL.md", skill_md("pdf"))
    with skillpin.Project(project.root, watch=True) as opened:

        def bodies():
            asyncio.run(opened.settled())
            return {pin: Prompt(skill).render({}) for pin, skill in team(opened).items()}

        skills.write("pdf/SKILL.md", skill_md("pdf", "Edited."))
        skills.write("new/SKILL.md", skill_md("new"))
        wait_for(lambda: bodies() == {"new@0.0.0": "Do it.", "pdf@0.0.0": "Edited."})
        shutil.rmtree(skills.root / "new")
        wait_for(lambda: "new@0.0.0" not in bodies())
        project.write("skillpin.yaml", "agent_skills: {team: other}")
        wait_for(lambda: bodies() == {"other@0.0.0": "Do it."})
