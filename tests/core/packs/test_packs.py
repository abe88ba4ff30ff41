"""Finding, freezing and importing packs."""

import shutil

import pytest

from kit import CHECKOUT, Folder, build_wheel, distribution, pack_distribution, skill_files

HELLO = skill_files("hello", "outputs: {text: string}", "def main(): return 'hi'")


def digest_of(project, pin="demo/it"):
    return project("show", pin, "--json").json["digest"]


def test_broken_packs_and_plugins_cost_only_themselves_and_name_their_distribution(project, env):
    env.install(
        env.release("good", "1.0.0", HELLO),
        env.release("raises", "1.0.0", {**HELLO, "__init__.py": "raise RuntimeError('boom')"}),
        env.release("exits", "1.0.0", {**HELLO, "__init__.py": "import sys; sys.exit(3)"}),
    )
    gone = pack_distribution(env.folder / "gone", "gone", "1.0.0", HELLO)
    env.install("-e", gone)
    shutil.rmtree(gone)
    env.install_plugin("praises", "raise RuntimeError('boom')")
    env.install_plugin("pexits", "import sys; print('noise'); sys.exit(3)")
    env.install_plugin("pgone", "")
    shutil.rmtree(env.site / "acme_pgone")

    assert (project("--help").code, project("list").code) == (0, 0)
    ran = project("run", "good/hello@1.0.0", "--json")
    assert (ran.code, ran.json["outputs"]) == (0, {"text": "hi"})
    checked = project("check", "--json")
    assert checked.code == 2
    assert sorted(fault["message"] for fault in checked.json["faults"]) == [
        'pack "exits" cannot be imported: it calls sys.exit(3) (in acme-exits 1.0.0)',
        'pack "gone" of acme-gone: its package "acme_gone" is not there, or has no pack.yaml',
        'pack "raises" cannot be imported: RuntimeError: boom (in acme-raises 1.0.0)',
        'plugin "pexits" of acme-pexits could not be loaded: SystemExit: 3',
        "plugin \"pgone\" of acme-pgone could not be loaded: ModuleNotFoundError: No module named 'acme_pgone'",
        'plugin "praises" of acme-praises could not be loaded: RuntimeError: boom',
    ]
    for pack in ("raises", "exits", "gone"):
        refused = project("run", f"{pack}/hello@1.0.0")
        assert (refused.code, f"acme-{pack}" in refused.err, "Traceback" in refused.err) == (2, True, False)


def test_a_pack_that_is_slow_to_import_is_imported_only_by_what_uses_it(project, env):
    env.install(
        env.release("slow", "1.0.0", {**HELLO, "__init__.py": "import time; open('imported', 'w'); time.sleep(5)"})
    )
    project("init")
    for command in (
        ["list"],
        ["--help"],
        ["show", "slow/hello"],
        ["run", "flows/hello.yaml"],
        ["check", "flows/hello.yaml"],
    ):
        assert project(*command).code == 0
    assert not (project.root / "imported").exists()


def test_site_packages_twice_on_the_path_is_one_pack(project, env):
    env.install(env.release("good", "1.0.0", HELLO))
    (env.folder / "again").symlink_to(env.site)
    listed = project("list", "--json", env={"PYTHONPATH": str(env.folder / "again")}).json
    assert ([skill["pin"] for skill in listed["skills"]].count("good/hello@1.0.0"), listed["faults"]) == (1, [])


def test_an_editable_install_is_a_working_pack_and_one_with_its_folder(project, env):
    source = pack_distribution(project.root / "skill_packs/text", "text", "1.0.0", HELLO)
    env.install("-e", source)
    Folder(source).write("src/acme_text/hello/code.py", "def main(): return 'edited'")
    listed = project("list", "--json").json
    assert ([skill["origin"] for skill in listed["skills"] if skill["pin"].startswith("text")], listed["faults"]) == (
        ["working"],
        [],
    )
    assert project("run", "text/hello").out == "edited\n"


def test_a_working_pack_outranks_a_released_one_and_never_imports_it(project, env):
    skill = skill_files("it", "outputs: {all: array}", """
        import acme_text.helpers, acme_text.helpers as named, logging
        from acme_text import helpers
        from ..helpers import WHO
        def main():
            from acme_text.lazy import WHO as lazy
            return [acme_text.helpers.WHO, named.WHO, helpers.WHO, WHO, lazy, logging.getLogger(__name__).name]
    """)  # fmt: skip
    env.install(env.release("text", "1.0.0", {**skill, "helpers.py": "WHO = 'old'", "lazy.py": "WHO = 'old'"}))
    pack_distribution(
        project.root / "skill_packs/text",
        "text",
        "1.0.0",
        {**skill, "helpers.py": "WHO = 'new'", "lazy.py": "WHO = 'new'"},
    )
    assert project("run", "text/it", "--json").json["outputs"]["all"] == [*["new"] * 5, "acme_text.it.code"]


def test_a_release_does_not_run_in_place_of_a_broken_working_pack(project, env):
    env.install(env.release("text", "1.0.0", HELLO))
    project.write("skill_packs/acme_text/pack.yaml", "name: text\nversion: [")
    assert project("run", "text/hello@1.0.0", "--json").codes == ["broken-pack", "yaml-syntax"]


def test_a_pack_inside_a_namespace_imports_itself_from_its_snapshot(project, env):
    code = "import acme.text.helpers\nfrom acme import text, NAME\ndef main(): return acme.text.helpers.__name__[:5] + text.__name__[:5] + acme.NAME"  # fmt: skip
    files = {
        "pack.yaml": "name: text\nversion: 1.0.0",
        "helpers.py": "",
        **skill_files("it", "outputs: {x: string}", code),
    }
    files = {"__init__.py": "NAME = '!'", **{f"text/{name}": content for name, content in files.items()}}
    point = "[project.entry-points.'skillpin.packs']\ntext = 'acme.text'"
    env.install(build_wheel(distribution(env.folder / "ns", "acme", "1.0.0", files, point), env.wheels))
    assert project("run", "text/it").out == "_pack_pack!\n"


def test_a_pack_named_like_a_library_still_imports_the_library(project):
    project.skill("it", "outputs: {x: string}", "import json\ndef main(): return json.dumps(1)", pack="json")
    project.skill("it", "outputs: {x: integer}", "import yaml\ndef main(): return yaml.safe_load('1')", pack="yaml")
    assert (project.run("json/it").outputs, project.run("yaml/it").outputs) == ({"x": "1"}, {"x": 1})


def test_imports_that_would_escape_the_snapshot_are_reported(project, env):
    env.install(env.release("other", "1.0.0", HELLO))
    project.skill("it", "", "import importlib, acme_other\ndef main(): importlib.import_module('acme_other.x')")
    assert [(fault["code"], fault["line"]) for fault in project("check", "--json").json["faults"]] == [
        ("unpinned-import", 1),
        ("unpinned-import", 2),
    ]


def test_the_name_and_version_must_match_the_distribution(project, env):
    env.install(
        env.release("a", "1.0.0", {"pack.yaml": "name: b\nversion: 1.0.0"}),
        env.release("c", "1.0.0", {"pack.yaml": "name: c\nversion: 1.1.0"}),
        env.release("d", "2.0.0rc1", {"pack.yaml": "name: d\nversion: 2.0.0-rc.1"}),
    )
    assert project("check", "--json").codes == ["pack-name", "pack-version"]


def test_a_half_installed_pack_is_refused(project, env):
    env.install(env.release("good", "1.0.0", HELLO))
    (env.site / "acme_good/hello/code.py").write_text("def main(): return 'from the next version'")
    assert (
        project("run", "good/hello", "--json").json["faults"][-1]["message"]
        == "not as it was installed: hello/code.py (in acme-good 1.0.0)"
    )


def test_two_working_packs_with_one_name_are_a_fault_naming_both(project):
    project.skill("it", "", "def main(): ...")
    shutil.copytree(project.root / "skill_packs/demo", project.root / "skill_packs/copy")
    folders = project.root / "skill_packs"
    assert project.faults() == [
        ("duplicate-pack", f'2 packs are named "demo": {folders / "copy"} and {folders / "demo"}')
    ]
    assert project("run", "demo/it").code == 2


def test_in_a_checkout_of_skillpin_the_source_of_std_is_no_second_pack(project):
    shutil.copytree(CHECKOUT / "skill_packs/std", project.root / "skill_packs/std")
    assert (project.faults(), project.run("std/chunk", text="ab", size=1).outputs) == ([], {"chunks": ["a", "b"]})


def test_a_broken_skill_does_not_stop_its_neighbours(project):
    project.skill("good", "", "def main(): ...")
    project.skill("bad", "inputs: [", "def main(: ...")
    assert project.run("demo/good").status == "succeeded"
    assert project("run", "demo/bad@1.0.0", "--json").codes == ["broken-pack", "yaml-syntax"]


def test_nested_models_in_two_files_with_postponed_annotations(project):
    project.write("skill_packs/demo/models.py", """
        from __future__ import annotations
        from typing import Optional
        from pydantic import BaseModel
        class Order(BaseModel):
            item: Optional["Item"]
        class Item(BaseModel):
            price: int
    """)  # fmt: skip
    project.skill("it", "inputs: {order: object}\noutputs: {order: object}", """
        from __future__ import annotations
        from pydantic import BaseModel
        from ..models import Order
        class Receipt(BaseModel):
            order: Order
        def main(order: Order) -> Receipt:
            order.item.price += 1
            return Receipt(order=order)
    """)  # fmt: skip
    for _ in range(2):  # The second time the classes are new ones, in the same process.
        assert project.check() == []
        assert project.run("demo/it", order={"item": {"price": 1}}).outputs == {"order": {"item": {"price": 2}}}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_data_files_scripts_and_child_processes_work(project, method):
    project.write("skill_packs/demo/it/data.txt", "data")
    project.write("skill_packs/demo/it/tool.sh", "#!/bin/sh\necho tool").chmod(0o755)
    project.write("skill_packs/demo/work.py", "def square(n): return n * n")
    project.skill("it", "outputs: {all: array}", f"""
        import importlib.resources, multiprocessing, pathlib, subprocess
        from demo.work import square
        def main():
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                squares = pool.map(square, [2, 3])
            tool = subprocess.check_output([pathlib.Path(__file__).with_name("tool.sh")], text=True)
            return [importlib.resources.files(__package__).joinpath("data.txt").read_text(), tool, squares]
    """)  # fmt: skip
    assert project("run", "demo/it", "--json").json["outputs"] == {"all": ["data", "tool\n", [4, 9]]}


@pytest.mark.parametrize("style", ["bom", "crlf", "yml", "path"])
def test_files_as_people_save_them_give_the_same_result(project, style):
    saved = Folder(project.root / ("my projets é" if style == "path" else "plain"))
    saved.skill(
        "it", "inputs: {x: string}\noutputs: {y: string}", "def main(x):\n    return x + 'é'\n", folder="ma compétence"
    )
    saved.flow(
        "steps:\n  a:\n    uses: demo/it@1.0.0\n    with:\n      x: |\n        ü\noutputs:\n  y: ${{ steps.a.outputs.y }}\n"
    )
    for path in [path for path in saved.root.rglob("*") if path.is_file()]:
        content = path.read_bytes()
        path.write_bytes(
            b"\xef\xbb\xbf" + content
            if style == "bom"
            else content.replace(b"\n", b"\r\n")
            if style == "crlf"
            else content
        )
        if style == "yml" and path.suffix == ".yaml":
            path.rename(path.with_suffix(".yml"))
    assert saved("check").out == "No faults in {} skills and 1 flow.\n".format(
        len(saved("list", "--json").json["skills"])
    )
    assert saved("run", next((saved.root / "flows").iterdir()), "--json").json["outputs"] == {"y": "ü\né"}


def test_the_digest_is_the_same_from_a_tree_and_a_wheel_and_follows_every_file_that_counts(project, env):
    files = {**skill_files("it", "", "def main():\n    pass\n"), "data.csv": "a\n"}
    env.install(env.release("demo", "1.0.0", files))
    released = digest_of(project)
    tree = Folder(pack_distribution(project.root / "skill_packs/demo", "demo", "1.0.0", files) / "src/acme_demo")
    for litter in (".hidden", "#a#", "a~", "a.pyc", "a.swp", "a.tmp", "__pycache__/a", ".git/a"):
        tree.write(litter, "x")
    tree.write("it/code.py", b"def main():\r\n    pass\r\n").chmod(0o755)
    (tree.root / "it").rename(project.root / "elsewhere")
    (tree.root / "it").symlink_to(project.root / "elsewhere")
    assert digest_of(project) == released
    tree.write("data.csv", b"a\r\n")
    assert digest_of(project) != released


def test_a_link_that_loops_is_refused(project):
    project.skill("it", "", "def main(): ...")
    (project.root / "skill_packs/demo/it/up").symlink_to("..")
    assert [fault.code for fault in project.check()] == ["link-loop"]


def test_a_snapshot_that_a_pack_spoilt_is_made_anew(project):
    code = "import pathlib\ndef main():\n    mark = pathlib.Path(__file__).with_name('mark')\n    seen = mark.exists()\n    mark.touch()\n    return seen"  # fmt: skip
    project.skill("it", "outputs: {seen: boolean}", code)
    assert [project.run("demo/it").outputs for _ in range(2)] == [{"seen": False}] * 2


def test_a_pack_or_a_skill_can_be_switched_off(project):
    project.skill("it", "", "def main(): ...")
    for name in ("demo", "demo/it"):
        project.write("skillpin.yaml", f"disable: [{name}]")
        assert project("run", "demo/it@1.0.0", "--json").codes == ["disabled"]
        assert "demo" not in project("list").out
    project.write("skillpin.yaml", "disable: [demo/itt]")
    assert [(fault.severity, fault.hint) for fault in project.check()] == [("warning", 'Did you mean "demo/it"?')]
