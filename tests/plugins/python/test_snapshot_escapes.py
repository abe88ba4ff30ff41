"""Each way by which a locked pin can reach other code is frozen or reported: see the table in docs/versions.md."""

import pickle

import pytest

from kit import skill_files
from wheelkit import lock_flow, pack_files, wheel_of


def upgraded(project, env, code, outside=(), package="acme_text", contract="", more=""):
    """Lock release 1.0.0, in which each `WHO` is "old", and install 2.0.0. Gives the flow."""
    wheels = []
    for version, who in (("1.0.0", "old"), ("2.0.0", "new")):
        helpers = f"WHO = {who!r}\nclass Thing:\n    who = WHO\nif __name__ == '__main__': print(WHO)\n"
        files = pack_files(code, version, package, contract, helpers=helpers)
        files[f"{package.replace('.', '/')}/who.txt"] = who
        wheels.append(wheel_of(env, version, {**files, **dict.fromkeys(outside, helpers)}, package, more))
    env.install(wheels[0])
    flow = lock_flow(project)
    env.install(wheels[1])
    return flow


def escapes(outcome):
    return [fault["message"] for fault in outcome.json["faults"] if fault["code"] == "unpinned-import"]


@pytest.mark.parametrize(
    ("package", "outside", "line", "named"),
    [
        ("acme_text", ["acme_common/__init__.py"], "from acme_common import WHO", "acme_common"),
        ("acme_text", ["acme_common/deep.py"], "from acme_common.deep import WHO", "acme_common.deep"),
        ("acme_text", ["single.py"], "import importlib; WHO = importlib.import_module('single').WHO", "single"),
        ("acme_text", ["single.py"], "WHO = __import__('SINGLE'.lower()).WHO", "single"),
        ("acme.text", ["acme/common.py"], "from acme.common import WHO", "acme.common"),
        ("acme.text", ["acme/common.py"], "from ...common import WHO", "acme.common"),
        ("acme.text", ["acme/__init__.py"], "import acme.text.helpers; WHO = acme.WHO", "acme"),
    ],
)
def test_the_rest_of_the_distribution_is_reported_by_the_run_and_by_check(project, env, package, outside, line, named):
    flow = upgraded(project, env, f"{line}\ndef main(): return WHO", outside, package)
    run = project("run", flow, "--locked", "--json")
    assert run.json["outputs"] == {"x": "new"}
    (message,) = escapes(run)
    assert f'"{named}"' in message
    assert message in escapes(project("check", "--json"))


def test_only_a_skill_that_imports_the_rest_is_warned_and_only_once_the_release_has_moved(project, env):
    def release(version):
        files = pack_files("from ..helpers import WHO\ndef main(): return WHO", version, helpers="from single import WHO")  # fmt: skip
        plain = {f"acme_text/{name}": text for name, text in skill_files("plain", "", "def main(): ...").items()}
        return wheel_of(env, version, {**files, **plain, "single.py": "WHO = 1"})

    env.install(release("1.0.0"))
    other = project.flow("steps: {a: {uses: text/plain@1.0.0}}", "other")
    flow = lock_flow(project)
    assert escapes(project("run", flow, "--locked", "--json")) == []
    assert len(escapes(project("check", "--json"))) == 1
    env.install(release("2.0.0"))
    assert len(escapes(project("run", flow, "--locked", "--json"))) == 1
    assert escapes(project("run", other, "--locked", "--json")) == []


def test_a_post_release_that_changes_only_the_rest_is_reported(project, env):
    files = pack_files("from single import WHO\ndef main(): return WHO")
    env.install(wheel_of(env, "1.0.0", {**files, "single.py": "WHO = 'old'"}))
    flow = lock_flow(project)
    env.install(wheel_of(env, "1.0.0.post1", {**files, "single.py": "WHO = 'new'"}))
    assert "1.0.0.post1" in escapes(project("run", flow, "--locked", "--json"))[0]


def test_the_rest_of_an_editable_install_is_reported(project, env):
    wheel_of(env, "1.0.0", {**pack_files("from single import WHO\ndef main(): return WHO"), "single.py": "WHO = 1"})
    env.install("-e", env.folder / "text-1.0.0")
    assert '"single"' in escapes(project("run", lock_flow(project), "--locked", "--json"))[0]


BY_NAME = """
import importlib, importlib.resources as resources, importlib.util, jinja2, pkgutil, pydoc, runpy
from importlib import import_module as load
from importlib.resources import files
def main():
    own = "PACKAGE".upper().lower()
    return [
        importlib.import_module("PACKAGE.helpers").WHO,
        load(own + ".helpers").WHO,
        load(".helpers", package=own).WHO,
        load("..helpers", __package__).WHO,
        *[module.WHO for module in map(load, [f"{own}.helpers"])],
        __import__(own + ".helpers", fromlist=["WHO"]).WHO,
        __import__(own + ".helpers")BELOW.helpers.WHO,
        files(own).joinpath("who.txt").read_text(),
        resources.files("PACKAGE").joinpath("who.txt").read_text(),
        pkgutil.get_data(own, "who.txt").decode(),
        pkgutil.resolve_name(own + ".helpers:WHO"),
        pydoc.locate(own + ".helpers.WHO"),
        jinja2.Environment(loader=jinja2.PackageLoader(own, "")).get_template("who.txt").render(),
        runpy.run_module(own + ".helpers")["WHO"],
        open(importlib.util.find_spec(own + ".helpers").origin).read()[7:10],
    ]
"""


@pytest.mark.parametrize(
    ("package", "below", "contract"),
    [("acme_text", "", ""), ("acme_text", "", "isolation: process"), ("acme.text", ".text", "")],
)
def test_the_packs_own_name_in_a_string_stays_in_the_snapshot(project, env, package, below, contract):
    code = BY_NAME.replace("PACKAGE", package).replace("BELOW", below)
    run = project("run", upgraded(project, env, code, (), package, contract), "--locked", "--json")
    assert run.json["outputs"] == {"x": ["old"] * 15}
    assert run.json["faults"] == []
    assert run.json["warnings"] == []


def test_what_only_looks_like_an_import_by_name_is_left_alone(project):
    project.skill("it", "outputs: {x: string}", """
        '''Try it with python -m demo.'''
        from importlib.resources import files
        from pathlib import Path
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            import skillpin_std
        ROOT = Path(__file__).resolve().parent.parent / "pack.yaml"
        import subprocess, sys
        def rarely(): subprocess.run([sys.executable, "-V"]), subprocess.run([sys.executable, "-m", "json.tool", "x"])
        def main(): return (lambda files: files("demo.x"))(str.upper)
    """)  # fmt: skip
    assert project.run("demo/it").outputs == {"x": "DEMO.X"}
    assert project.faults() == []


def test_a_spawned_process_runs_the_snapshot(project, env):
    code = """
        import importlib, multiprocessing
        def who(name): return importlib.import_module(name).WHO
        def main():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(who, ["acme_text.helpers"])
    """
    assert project("run", upgraded(project, env, code), "--locked", "--json").json["outputs"] == {"x": "old"}


def test_importing_another_pack_is_reported_by_the_run(project, env):
    env.install(env.release("other", "1.0.0", {}))
    project.skill("it", "", "import acme_other\ndef main(): ...")
    project.skill("computed", "", "import importlib\ndef main(): importlib.import_module('ACME_OTHER'.lower())")
    assert '"acme_other" is another pack' in escapes(project("run", "demo/it", "--json"))[0]
    assert '"acme_other" is another pack' in project("run", "demo/computed", "--json").json["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sys.path.insert(0, os.path.dirname(__file__))", "sys.path"),
        ("sys.path += ['lib']", "sys.path"),
        ("sys.path[:0] = ['lib']", "sys.path"),
        ("site.addsitedir('lib')", "sys.path"),
        ("runpy.run_path('tool.py')", "runpy.run_path"),
        ("util.spec_from_file_location('tool', 'tool.py')", "spec_from_file_location"),
        ("exec(compile(Path('tool.py').read_text(), 'tool.py', 'exec'))", "through exec"),
        ("subprocess.run([sys.executable, '-u', str(HERE / 'tool.py')])", "through subprocess.run"),
        ("os.system(f'{sys.executable} {HERE}/tool.py')", "through os.system"),
        ("Path(__file__).parents[2] / 'rates.csv'", "leaves the pack"),
        ("HERE.parent.parent / 'rates.csv'", "leaves the pack"),
        ("HERE / '../../other/rates.csv'", "leaves the pack"),
        ("os.path.join(os.path.dirname(__file__), '..', os.pardir, 'rates.csv')", "leaves the pack"),
        ("subprocess.run([sys.executable, '-m', 'demo.tool'])", "another process"),
        ("subprocess.run(f'{sys.executable} -m demo.tool', shell=True)", "another process"),
        ("os.system('python3 -u -m demo')", "another process"),
        ("subprocess.run([sys.executable, '-c', 'from demo import tool'])", "another process"),
    ],
)
def test_paths_and_processes_are_reported_by_the_run_and_by_check(project, line, cause):
    head = "import os, runpy, site, subprocess, sys\nfrom importlib import util\nfrom pathlib import Path\n"
    project.skill("it", "", f"{head}HERE = Path(__file__).resolve().parent\ndef rarely():\n    {line}\ndef main(): ...")
    (fault,) = project.check()
    assert (fault.code, fault.line) == ("unpinned-import", 6)
    assert cause in fault.message
    assert project.check(project.flow("steps: {a: {uses: demo/it@1.0.0}}")) == [fault]


def test_a_command_of_the_same_distribution_is_reported(project, env):
    code = "import subprocess\ndef rarely(): subprocess.run(['acme-tool', 'x'])\ndef main(): return 1"
    flow = upgraded(project, env, code, more="[project.scripts]\nacme-tool = 'acme_text.helpers:Thing'")
    assert '"acme-tool"' in escapes(project("run", flow, "--locked", "--json"))[0]


@pytest.mark.parametrize(
    ("expression", "contract"),
    [
        ("pydantic.TypeAdapter(pydantic.ImportString).validate_python('acme_text.helpers:WHO')", ""),
        ("pickle.loads(b'cacme_text.helpers\\nThing\\n.').who", ""),
        ("exec('from acme_text.helpers import WHO', globals()) or WHO", "isolation: process"),
    ],
)
def test_a_library_that_imports_the_pack_by_name_is_reported_on_the_step(project, env, expression, contract):
    flow = upgraded(project, env, f"import pickle, pydantic\ndef main(): return {expression}", contract=contract)
    run = project("run", flow, "--locked", "--json").json
    assert run["outputs"] == {"x": "new"}
    assert [(each["step"], each["code"]) for each in run["warnings"]] == [("a", "unpinned-import")]


def test_a_step_that_fails_in_the_installed_copy_is_warned_too(project, env):
    code = "def main():\n    exec('from acme_text.helpers import WHO', globals())\n    assert WHO == 'old'"
    run = project("run", upgraded(project, env, code), "--locked", "--json").json
    assert run["status"] == "failed"
    assert [each["code"] for each in run["steps"]["a"]["warnings"]] == ["unpinned-import"]


PICKLES = """
import multiprocessing, pathlib, pickle
def load():
    from ..models import Thing
    thing = pickle.loads(pathlib.Path("thing.pickle").read_bytes())
    assert type(thing) is Thing
    return thing
def main(do):
    from ..models import Thing
    if do == "save":
        pathlib.Path("thing.pickle").write_bytes(pickle.dumps(Thing()))
        return Thing.who
    if do == "load":
        return load().who
    with multiprocessing.get_context(do).Pool(1) as pool:
        thing = pool.apply(load)
    assert type(thing) is Thing
    return thing.who
"""


def pickling(project, who, version="1.0.0", contract=""):
    project.write("skill_packs/demo/models.py", f"class Thing:\n    who = {who!r}")
    project.skill("it", "inputs: {do: string}\noutputs: {who: string}\n" + contract, PICKLES, version=version)


@pytest.mark.parametrize("contract", ["", "isolation: process"])
def test_a_pickle_loads_in_the_next_process_and_after_an_edit(project, contract):
    pickling(project, "first", contract=contract)
    assert project("run", "demo/it", "-i", "do=save").out == "first\n"
    assert project("run", "demo/it", "-i", "do=load").out == "first\n"
    pickling(project, "edited", contract=contract)
    assert project("run", "demo/it", "-i", "do=load").out == "edited\n"


@pytest.mark.parametrize("do", ["load", "fork", "spawn", "forkserver"])
def test_a_pickle_of_the_first_release_of_skillpin_loads_in_pools_too(project, do):
    pickling(project, "now")
    project.write("thing.pickle", pickle.PROTO + b"\x02c_pack_demo_3f2a9c01b7e4.models\nThing\n)\x81.")
    assert project("run", "demo/it", "-i", f"do={do}").out == "now\n"


@pytest.mark.parametrize("contract", ["", "isolation: process"])
def test_two_versions_in_one_process_each_load_a_pickle_as_their_own_class(project, contract):
    pickling(project, "one", contract=contract)
    project.flow("steps: {a: {uses: demo/it@1.0.0, with: {do: save}}}", "old")
    assert project("lock").code == 0
    pickling(project, "two", "2.0.0")
    turns = [(1, "save"), (2, "load"), (1, "load"), (2, "spawn"), (2, "save"), (1, "load"), (1, "fork"), (2, "load")]
    steps = [
        f"  s{n}: {{uses: demo/it@{version}.0.0, with: {{do: {do}}}, needs: [{f's{n - 1}' if n else ''}]}}\n"
        for n, (version, do) in enumerate(turns)
    ]
    outputs = [f"  s{n}: ${{{{ steps.s{n}.outputs.who }}}}\n" for n in range(len(turns))]
    run = project("run", project.flow("".join(["steps:\n", *steps, "outputs:\n", *outputs])), "--json").json
    assert run["error"] is None
    assert run["outputs"] == {f"s{n}": ("one", "two")[version - 1] for n, (version, _) in enumerate(turns)}
