"""The hook behind `isolate:`. tests/services/test_isolate.py has uv build real environments."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

import skillpin

PIN = "apart/pid@1.0.0"


class SameInterpreter(skillpin.Environments):
    """A plugin that runs the pack in a folder with this interpreter."""

    def __init__(self, folder):
        self.folder = folder

    @skillpin.hookimpl
    def skillpin_environment(self):
        return self

    def install(self, name, requirement, *, refresh=False):
        return skillpin.PackSource(name, self.folder, "released", libraries={})

    def python(self, source, digest, *, is_compiled, find_links=()):
        return Path(sys.executable)


@pytest.fixture
def other(project):
    project.skill("pid", "outputs: {pid: integer}", "import os\ndef main(): return os.getpid()", pack="apart")
    project.write("skillpin.yaml", "isolate: {apart: acme-apart}")
    project.flow(f"steps:\n  a: {{uses: {PIN}}}")
    return SameInterpreter(project.root / "skill_packs/apart")


def refusals(project, **options):
    with skillpin.Project(project.root, **options) as opened, pytest.raises(skillpin.CheckError) as refused:
        asyncio.run(opened.run("flows/main.yaml"))
    return {(fault.code, fault.message) for fault in refused.value.faults}


def test_another_plugin_can_make_the_environments(project, other):
    with skillpin.Project(project.root, plugins=[other], disable_plugins=["isolate"]) as opened:
        run = asyncio.run(opened.run(PIN))
    assert run.outputs["pid"] != os.getpid()


@pytest.mark.parametrize("is_locked", [False, True])
def test_with_the_plugin_switched_off_an_isolated_pack_is_refused(project, other, is_locked):
    if is_locked:
        with skillpin.Project(project.root, plugins=[other], disable_plugins=["isolate"]) as opened:
            assert opened.lock().faults == []
        project.write("skillpin.yaml", "packs: []")
    expected = ("isolate-failed", 'pack "apart" is isolated, and the plugin "isolate" is switched off or not loaded')
    assert expected in refusals(project, disable_plugins=["isolate"])


def test_two_plugins_that_make_environments_are_refused(project, other):
    assert "duplicate-plugin" in {code for code, _ in refusals(project, plugins=[other])}


@pytest.mark.parametrize("refresh", [False, True])
def test_an_upgrade_asks_for_later_releases_unless_it_is_told_not_to(project, other, monkeypatch, refresh):
    asked = []

    def install(name, requirement, *, refresh=False):
        asked.append(refresh)
        return SameInterpreter.install(other, name, requirement)

    monkeypatch.setattr(other, "install", install)
    with skillpin.Project(project.root, plugins=[other], disable_plugins=["isolate"]) as opened:
        opened.upgrade(dry_run=True, refresh=refresh)
    assert any(asked) == refresh
