"""`libraries: isolate`, with real wheels and no index."""

import asyncio
import json
import shutil

import pytest

import skillpin
from kit import build_wheel, distribution, skill_files
from skillpin.versions.recorded_code import RecordedCode

OUTPUTS = "outputs: {number: string}"
CODE = "import acme_numbers\ndef main() -> str:\n    return acme_numbers.FORMAT.format(7)"
OLD, NEW = "FORMAT = 'INV-{:04}'", "FORMAT = 'INV-{}'"
FLOW = "steps: {it: {uses: billing/number@1.0.0%s}}\noutputs: {number: '${{ steps.it.outputs.number }}'}"


@pytest.fixture(autouse=True)
def no_index(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")


def test_a_library_changes_an_invoice_number_and_isolation_brings_it_back(project, env):
    def library(version, code):
        source = distribution(env.folder / version, "acme-numbers", version, {"__init__.py": code})
        return build_wheel(source, env.wheels)

    offline = {"env": {"UV_OFFLINE": "1"}}
    env.install(
        library("1.0", OLD), env.release("billing", "1.0.0", skill_files("number", OUTPUTS, CODE), ["acme-numbers"])
    )
    flow = project.flow(FLOW % "")
    assert "added libraries of billing: acme-numbers 1.0\n" in project("lock").out

    env.install(library("2.0", NEW))
    changed = project("run", flow, "--locked")
    assert changed.out == "INV-7\n"
    assert changed.err.count("acme-numbers 1.0 -> 2.0") == 1

    project.write("skillpin.yaml", "libraries: isolate")
    shutil.rmtree(project.root / ".skillpin")
    assert project("sync", "--find-links", env.wheels, **offline).code == 0
    restored = project("run", flow, "--locked", "--json", **offline).json
    assert restored["outputs"] == {"number": "INV-0007"}
    assert restored["faults"] == []

    assert "billing/number@1.0.0: its libraries moved: acme-numbers 1.0 -> 2.0\n" in project("upgrade").out


@pytest.fixture
def drifted(project, site):
    """A folder pack, locked under `libraries: isolate` to a library that has been upgraded since."""
    site.library("numbers", "1.0", OLD, ["acme-elsewhere; sys_platform == 'plan9'"])
    project.skill("number", OUTPUTS, CODE, pack="billing")
    project.write("skillpin.yaml", "libraries: isolate")
    flow = project.flow(FLOW % "")
    with skillpin.Project(project.root) as opened:
        opened.lock()
    site.restart()
    site.library("numbers", "2.0", NEW)
    return flow


def test_a_version_that_cannot_be_had_is_refused_and_never_replaced(project, drifted):
    with pytest.raises(skillpin.CheckError) as refused:
        project.run(drifted)
    (fault,) = refused.value.faults
    assert fault.code == "isolate-failed"
    assert "skillpin sync --find-links" in fault.hint


def test_a_folder_pack_keeps_its_libraries_through_an_edit_gc_and_a_pause(project, site, drifted):
    with skillpin.Project(project.root) as opened:
        assert opened.sync([str(site.wheels)]).faults == []
        opened.gc()
    project.skill("number", OUTPUTS, CODE.replace("7", "8"), pack="billing")
    project.flow(FLOW % ", approve: Go?")
    with skillpin.Project(project.root) as opened:
        paused = asyncio.run(opened.run(drifted))
        program = json.loads(opened.flow(drifted).program)
        opened.lock()

        flow = opened.flow(drifted)
        (bound,) = flow.plan.bound
        verdict = RecordedCode(flow.registry, program).judge(bound.pin, bound.skill.pack.digest, bound)
        assert verdict.change == "its libraries changed: acme-numbers 1.0 -> 2.0"
        assert asyncio.run(opened.answer(paused.id, True)).outputs == {"number": "INV-0008"}
        assert asyncio.run(opened.run("billing/number")).outputs == {"number": "INV-8"}


def test_a_worker_with_no_lock_or_policy_of_its_own_builds_the_runs_libraries(
    project, site, drifted, tmp_path, monkeypatch
):
    monkeypatch.setenv("UV_FIND_LINKS", str(site.wheels))
    project.write("skillpin.yaml", "libraries: isolate\nengine: {memory: {}}")
    (tmp_path / "worker").mkdir()
    with (
        skillpin.Project(project.root) as client,
        skillpin.Project(tmp_path / "worker", packs=[project.root / "skill_packs"]) as worker,
    ):
        monkeypatch.setattr(client, "attempt", worker.attempt)
        assert asyncio.run(client.run(drifted)).outputs == {"number": "INV-0007"}
    assert list((tmp_path / "worker/.skillpin/envs").iterdir())


def test_an_old_release_gets_the_rest_of_its_own_distribution_back(project, site):
    files = skill_files("number", OUTPUTS, CODE.replace("acme_numbers", "acme_beside"))
    site.pack("billing", "1.0.0", files, ["skillpin"], beside=OLD)
    project.write("skillpin.yaml", "libraries: isolate")
    flow = project.flow(FLOW % "")
    with skillpin.Project(project.root) as opened:
        opened.lock()
    site.pack("billing", "2.0.0", files, ["skillpin"], beside=NEW)
    with skillpin.Project(project.root) as opened:
        opened.sync([str(site.wheels)])
        assert opened.flow(flow).faults == []
        assert asyncio.run(opened.run(flow)).outputs == {"number": "INV-0007"}
