"""The libraries that one skill can reach."""

import json

import pytest

import skillpin
from kit import Folder, distribution, skill_files
from skillpin.packs.libraries import libraries_of
from skillpin.versions.recorded_code import RecordedCode

MAIN = "\ndef main() -> None: ...\n"


def reached(project, pin):
    with skillpin.Project(project.root) as opened:
        return dict(libraries_of(opened.skill(pin)))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import json, skillpin", []),
        ("import acme_a", ["acme-a", "acme-deep"]),
        ("def later():\n    from acme_b import VERSION", ["acme-b"]),
        ("from ..helpers import acme_b", ["acme-b"]),
        ("import importlib\nimportlib.import_module('acme_deep')", ["acme-a", "acme-b", "acme-deep"]),
        ("import typing\nif typing.TYPE_CHECKING:\n    import acme_a", []),
        ("def load(name):\n    return __import__(name)", ["acme-a", "acme-b", "acme-deep"]),
    ],
)
def test_a_skill_reaches_what_its_files_import_or_else_all_of_the_pack(project, site, code, expected):
    site.library("deep", "1.0")
    site.library("a", "1.0", dependencies=["Acme.Deep"])
    site.library("b", "1.0")
    site.library("unused", "1.0")
    project.skill("other", "", "import acme_a, acme_b" + MAIN)
    project.write("skill_packs/demo/helpers.py", "import acme_b")
    project.skill("it", "", code + MAIN)
    assert reached(project, "demo/it") == dict.fromkeys(expected, "1.0")


def test_a_requirement_that_the_pack_never_imports_counts_for_each_skill_that_uses_a_library(project, site):
    site.library("a", "1.0")
    site.library("driver", "2.0")
    files = skill_files("uses", "", "import acme_a" + MAIN) | skill_files("plain", "", MAIN)
    files["ask/skill.yaml"] = "name: ask\nversion: 1.0.0\nprompt: prompt.md\n"
    site.pack("shop", "1.0.0", {**files, "ask/prompt.md": "Hi"}, ["acme-a", "acme-driver", "skillpin"])
    assert reached(project, "shop/uses") == {"acme-a": "1.0", "acme-driver": "2.0"}
    assert reached(project, "shop/plain") == {}
    assert reached(project, "shop/ask") == {}


def test_of_a_namespace_package_only_the_imported_part_counts(project, site):
    for name in ("one", "two"):
        layout = "[tool.hatch.build.targets.wheel]\npackages = ['src/acme']\n"
        source = distribution(site.folder / name, f"acme-{name}", "1.0", {}, layout)
        Folder(source).write(f"src/acme/{name}/__init__.py", "")
        site.install(source)
    project.skill("it", "", "from acme import two" + MAIN)
    assert reached(project, "demo/it") == {"acme-two": "1.0"}


def test_a_library_that_was_replaced_after_its_import_is_neither_version(project, site):
    site.library("a", "1.0")
    project.skill("it", "", "import acme_a" + MAIN)
    project.run("demo/it")
    site.library("a", "2.0")
    assert reached(project, "demo/it") == {"acme-a": "1.0 (until a restart, then 2.0)"}


def test_recorded_code_has_changed_only_if_it_reaches_the_library_that_moved(project, site):
    site.library("a", "1.0")
    project.skill("uses", "", "import acme_a" + MAIN)
    project.skill("plain", "", MAIN)
    path = project.flow("steps: {uses: {uses: demo/uses@1.0.0}, plain: {uses: demo/plain@1.0.0}}")
    with skillpin.Project(project.root) as opened:
        program = json.loads(opened.flow(path).program)
    site.restart()
    site.library("a", "2.0")
    with skillpin.Project(project.root) as opened:
        flow = opened.flow(path)
        recorded = RecordedCode(flow.registry, program)
        changes = {each.pin: recorded.judge(each.pin, each.skill.pack.digest, each).change for each in flow.plan.bound}
    assert changes == {"demo/uses@1.0.0": "its libraries changed: acme-a 1.0 -> 2.0", "demo/plain@1.0.0": None}
