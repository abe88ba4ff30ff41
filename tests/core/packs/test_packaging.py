"""Packs load however Python's packaging tools lay them out and number them."""

import shutil
import subprocess

import pytest

from kit import Folder, uv
from wheelkit import lock_flow, pack_files, wheel_of


def answer(project, flow):
    run = project("run", flow, "--locked", "--json")
    assert run.code == 0, run.out
    return run.json["outputs"]["x"]


def sync_afresh(project, env):
    env.uninstall("acme-text")
    shutil.rmtree(project.root / ".skillpin")
    synced = project("sync", "--find-links", env.wheels, env={"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"})
    assert synced.code == 0, synced.err


@pytest.mark.services
@pytest.mark.parametrize("has_init", [True, False])
def test_a_setuptools_editable_install_of_a_dotted_package(project, env, has_init):
    source = Folder(env.folder / "source")
    for name, content in pack_files("from acme.x.helpers import N\ndef main(): return N", package="acme.x", helpers="N = 1").items():  # fmt: skip
        if has_init or not name.endswith("__init__.py"):
            source.write(name, content)
    source.write("pyproject.toml", """
        [build-system]
        requires = ["setuptools"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "acme-text"
        version = "1.0.0"
        entry-points."skillpin.packs".text = "acme.x"
        [tool.setuptools]
        packages = ["acme.x"]
    """)  # fmt: skip
    uv("pip", "install", "-p", env.python, "--no-deps", "-e", source.root)
    flow = lock_flow(project)
    assert answer(project, flow) == 1
    source.write("acme/x/helpers.py", "N = 2")
    assert project("run", flow).out == "x: 2\n"


@pytest.mark.parametrize("version", ["1.0.0", "1.0.0.post1", "1.0.0+corp.1", "1.0.0.post1+corp.1"])
def test_other_builds_of_a_version_load_and_sync_gets_the_one_that_was_locked(project, env, version):
    builds = {version, "1.0.0", "1.0.0.post2", "1.0.0+corp.2", "1.0.0.post1+corp.2"}
    wheels = {each: wheel_of(env, each, pack_files(f"def main(): return {each!r}")) for each in builds}
    env.install(wheels[version])
    flow = lock_flow(project)
    env.install(wheels["1.0.0.post2"])
    assert project("check").code == 0
    assert answer(project, flow) == version
    sync_afresh(project, env)
    assert answer(project, flow) == version


def test_a_post_release_of_another_version_is_still_refused(project, env):
    env.install(wheel_of(env, "1.0.1.post1", pack_files("def main(): return 1")))
    assert project("check", "--json").codes == ["pack-version"]


def native_pack(folder, version, number, libs, rpath):
    """A pack whose ctypes library links to another one in the folder `libs`, as auditwheel leaves it."""
    build = Folder(folder / f"build-{version}")
    build.write("dep.c", f"int dep(void) {{ return {number}; }}")
    build.write("own.c", "int dep(void); int own(void) { return dep(); }")
    for arguments in (
        ["dep.c", "-o", f"libdep-{number}.so"],
        ["own.c", "-o", "libown.so", "-L.", f"-ldep-{number}", f"-Wl,-rpath,$ORIGIN/{rpath}"],
    ):
        subprocess.run(["cc", "-shared", "-fPIC", *arguments], cwd=build.root, check=True)
    code = "import ctypes, pathlib\nLIB = ctypes.CDLL(pathlib.Path(__file__).parents[1] / 'libown.so')\n"
    return {
        **pack_files(code + "def main(): return LIB.own()", version),
        "acme_text/libown.so": (build.root / "libown.so").read_bytes(),
        f"{libs}/libdep-{number}.so": (build.root / f"libdep-{number}.so").read_bytes(),
    }


LAYOUTS = [("acme_text/.libs", ".libs"), ("acme_text.libs", "../acme_text.libs")]


@pytest.mark.parametrize(("libs", "rpath"), LAYOUTS)
def test_a_ctypes_library_keeps_its_bundled_ones_through_an_upgrade_and_a_sync(project, env, libs, rpath):
    env.install(wheel_of(env, "1.0.0", native_pack(env.folder, "1.0.0", 1, libs, rpath)))
    flow = lock_flow(project)
    assert answer(project, flow) == 1
    assert project("check", "--json").codes == []
    env.install(wheel_of(env, "2.0.0", native_pack(env.folder, "2.0.0", 2, libs, rpath)))
    assert answer(project, flow) == 1
    sync_afresh(project, env)
    assert answer(project, flow) == 1


@pytest.mark.parametrize(("libs", "rpath"), LAYOUTS)
def test_the_bundled_libraries_of_a_working_pack_are_vendored_and_stay_out_of_the_digest(
    project, tmp_path, libs, rpath
):
    for name, content in native_pack(tmp_path, "1.0.0", 7, libs, rpath).items():
        project.write(f"skill_packs/{name}", content)
    flow = lock_flow(project)
    assert "libdep" not in project.read("skillpin.lock")
    assert project("run", flow, "--locked", "--json").codes == ["unpinned-import"]
    assert project("lock", "--vendor").code == 0
    shutil.rmtree(project.root / "skill_packs")
    shutil.rmtree(project.root / ".skillpin")
    assert project("sync").code == 0
    assert answer(project, flow) == 7
