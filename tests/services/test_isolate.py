"""`isolate:`, with real libraries from the package index."""

import json
import shutil
import subprocess
import sysconfig

import pytest

from kit import Folder, pack_distribution, skill_files
from sealed import sealed

pytestmark = pytest.mark.services

CODE = """
import datetime, logging, os, pydantic, skillpin
class Day(pydantic.BaseModel):
    on: datetime.date
def main(day: Day, ctx: skillpin.Context) -> list[str]:
    ctx.progress(1)
    ctx.log.warning("logged in attempt %s", ctx.attempt)
    print("printed")
    return [pydantic.VERSION, day.on.strftime("%d"), str(os.getpid())]
"""


FILES = """
import pydantic, skillpin
class Mail(pydantic.BaseModel):
    attached: list[skillpin.File]
class Joined(pydantic.BaseModel):
    whole: bytes
    first: skillpin.File
def main(mail: Mail, end: bytes) -> Joined:
    return Joined(whole=b"".join(file.read_bytes() for file in mail.attached) + end, first=mail.attached[0])
"""


def release(env, pack, version, library):
    files = skill_files("which", "inputs: {day: object}\noutputs: {facts: 'string[]'}", CODE, version)
    contract = "inputs: {mail: {type: object, properties: {attached: 'file[]'}}, end: file}\noutputs: {whole: file, first: file}"
    files |= skill_files("join", contract, FILES, version)
    return env.release(pack, version, files, [library, "skillpin"])


def flow(project, *pins):
    steps = "".join(f"  s{n}: {{uses: {pin}, with: {{day: {{on: 2026-12-25}}}}}}\n" for n, pin in enumerate(pins))
    outputs = "".join(f"  s{n}: ${{{{ steps.s{n}.outputs.facts }}}}\n" for n in range(len(pins)))
    return project.flow(f"concurrency: 1\nsteps:\n{steps}outputs:\n{outputs}")


def facts(project, *arguments, **options):
    ran = project("run", *arguments, "--json", **options)
    assert ran.code == 0, ran.out + ran.err
    return list(ran.json["outputs"].values())


def test_two_packs_that_need_different_versions_of_a_library_run_in_one_flow(project, env):
    wheels = release(env, "legacy", "1.0.0", "pydantic==1.10.22"), release(env, "modern", "1.0.0", "pydantic==2.9.2")
    project.write("skillpin.yaml", f"isolate: {{legacy: {wheels[0]}, modern: {wheels[1]}}}")
    main = flow(project, "legacy/which@1.0.0", "modern/which@1.0.0", "legacy/which@1.0.0")
    first, second, third = facts(project, main)
    assert (first[:2], second[:2]) == (["1.10.22", "25"], ["2.9.2", "25"])
    assert first == third  # The worker stays warm.
    assert {"printed", "logged in attempt 1"} <= {
        line.rpartition(": ")[2] for line in project("run", main).err.splitlines()
    }
    for pack in ("legacy", "modern"):
        outputs = project.run(f"{pack}/join", mail={"attached": [b"\xff", b"b"]}, end=b"\0").outputs
        assert (outputs["whole"].read_bytes(), outputs["first"].read_bytes()) == (b"\xffb\0", b"\xff")


def test_each_locked_version_keeps_its_own_libraries_here_and_on_another_checkout(project, env, tmp_path):
    index = {"PIP_FIND_LINKS": str(env.wheels)}
    release(env, "legacy", "1.0.0", "pydantic==1.10.22")
    project.write("skillpin.yaml", "isolate: {legacy: acme-legacy<2}")
    main = flow(project, "legacy/which@1.0.0")
    assert project("lock", "--json", env=index).codes == []
    (kept,) = json.loads(project.read("skillpin.lock"))["snapshots"].values()
    assert kept["libraries"]["pydantic"] == "1.10.22"

    release(env, "legacy", "2.0.0", "pydantic==2.9.2")
    project.write("skillpin.yaml", "isolate: {legacy: acme-legacy}")
    flow(project, "legacy/which@1.0.0", "legacy/which@2.0.0")
    project("lock", env=index)
    project("gc")
    assert [each[0] for each in facts(project, main, "--locked")] == ["1.10.22", "2.9.2"]

    shutil.copytree(project.root, tmp_path / "second", ignore=shutil.ignore_patterns(".skillpin"))
    second = Folder(tmp_path / "second", env.python)
    assert second("sync", "-f", env.wheels).code == 0
    assert [each[0] for each in facts(second, main, "--locked", env={"UV_OFFLINE": "1"})] == ["1.10.22", "2.9.2"]
    second.write("flows/main.yaml", "steps: {a: {uses: std/glob@1.0.0, with: {pattern: x}}}")
    second("lock")
    second("gc")
    assert list(second.root.glob(".skillpin/envs/*/")) == []


def test_an_isolated_folder_is_a_working_pack_and_is_held_to_its_contract(project):
    source = Folder(
        pack_distribution(
            project.root / "skill_packs/text",
            "text",
            "1.0.0",
            skill_files("it", "outputs: {x: string}", "import six\ndef main(): return six.__version__"),
            ["six==1.15.0"],
        )
    )
    project.write("skillpin.yaml", "isolate: {text: skill_packs/text}")
    assert project("run", "text/it").out == "1.15.0\n"
    source.write("src/acme_text/it/code.py", "def main(y) -> int: ...")
    assert project("check", "--json").codes == ["missing-input", "type-mismatch"]


def test_a_requirement_that_cannot_be_installed_breaks_only_its_own_pack(project):
    project.write("skillpin.yaml", "isolate: {legacy: six==0.0.0.1}")
    assert "isolate-failed" in project("run", "legacy/it@1.0.0", "--json").codes
    assert project("run", "std/glob", "-i", "pattern=x").code == 0


EXTENSION = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddStringConstant(made, "WHO", "VERSION");
    return made;
}
"""


def test_a_compiled_pack_runs_as_installed_and_another_version_needs_isolate(project, env):
    def compiled(version):
        command = [
            "cc",
            "-shared",
            "-fPIC",
            f"-I{sysconfig.get_path('include')}",
            "-xc",
            "-",
            "-o",
            env.folder / "fast.so",
        ]
        subprocess.run(command, input=EXTENSION.replace("VERSION", version), text=True, check=True)
        files = skill_files(
            "who", "outputs: {who: string}", "from acme_text.fast import WHO\ndef main(): return WHO", version
        )
        return env.release("text", version, {**files, "fast.so": (env.folder / "fast.so").read_bytes()})

    env.install(compiled("1.0.0"))
    project.flow("steps: {a: {uses: text/who@1.0.0}}")
    project("lock")
    assert project("run", "text/who@1.0.0").out == "1.0.0\n"
    env.install(compiled("2.0.0"))
    assert project("run", "text/who@2.0.0").out == "2.0.0\n"
    (fault,) = project("run", "text/who@1.0.0", "--json").json["faults"]
    assert (fault["code"], "`isolate: {text: acme-text==1.0.0}`" in fault["hint"]) == ("compiled-pack", True)
    project.write("skillpin.yaml", "isolate: {text: acme-text==1.0.0}")
    assert project("run", "text/who@1.0.0", env={"UV_FIND_LINKS": str(env.wheels)}).out == "1.0.0\n"


def test_an_isolated_pack_runs_from_a_read_only_store_with_no_network(project, env, tmp_path):
    places = {"home": tmp_path / "home", "store": tmp_path / "store"}
    index = {"PIP_FIND_LINKS": str(env.wheels)}
    release(env, "legacy", "1.0.0", "pydantic==1.10.22")
    project.write("skillpin.yaml", "isolate: {legacy: acme-legacy<2}")
    main = flow(project, "legacy/which@1.0.0")
    assert project("lock", env=index).code == 0
    shutil.rmtree(project.root / ".skillpin")
    assert project("sync", env={**index, "SKILLPIN_STORE": str(places["store"])}).code == 0
    shutil.rmtree(project.root / ".skillpin")
    shutil.rmtree(env.wheels)

    served = sealed(project, "serve", "--locked", **places)
    assert served.err.startswith("info skillpin.serve: Serving 2 tools"), served.err
    assert sealed(project, "gc", **places).code == 0
    ran = sealed(project, "run", main, "--locked", "--json", **places)
    assert ran.code == 0, ran.out + ran.err
    assert ran.json["outputs"]["s0"][0] == "1.10.22"
