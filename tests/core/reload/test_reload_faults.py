"""A watching project outlasts imports that hang, files that never rest, a full disk and unreadable skills."""

import errno
import logging
import shutil
import threading
from contextlib import contextmanager

import pytest

from core.reload.test_reload import CODE, CONTRACT, serve  # noqa: F401
from kit import skill_md, wait_for
from skillpin.packs import store

# ruff: noqa: F811

pytestmark = pytest.mark.disk


def codes(served):
    return [fault.code for fault in served.project.faults()]


@pytest.fixture
def gated(project):
    """Code whose import is logged, and then lasts until the file `gate` exists."""
    yield f"""
        import os, time
        print("import", file=open({str(project.root / "log")!r}, "a"), flush=True)
        while not os.path.exists({str(project.root / "gate")!r}):
            time.sleep(0.02)
        def main(): return 2
    """
    project.write("gate", "")


def test_an_edit_that_hangs_at_import_holds_up_no_call_no_other_pack_and_no_fix(project, serve, gated):
    project.skill("it", CONTRACT, "def main(): return 1", pack="other")
    served = serve()
    project.write(CODE, gated)
    wait_for(project.lines)
    assert served() == 1
    assert codes(served) == ["slow-import"]
    project.write("skill_packs/other/it/code.py", "def main(): return 5")
    wait_for(lambda: served("other/it") == 5)
    assert codes(served) == ["slow-import"]
    project.write(CODE, "def main(): return 3")
    wait_for(lambda: served() == 3)
    assert codes(served) == []
    assert project.lines() == ["import"]


@pytest.mark.parametrize("pack", ["demo", "new"])
def test_a_slow_import_goes_live_when_it_ends(project, serve, gated, pack):
    served = serve()
    project.skill("it", CONTRACT, gated, pack=pack)
    wait_for(lambda: codes(served) == ["slow-import"])
    project.write("gate", "")
    wait_for(lambda: served(f"{pack}/it") == 2)
    assert codes(served) == []
    assert project.lines() == ["import"]


def test_a_slow_import_that_fails_is_reported_with_its_cause(project, serve, gated):
    served = serve()
    project.write(CODE, gated + "    1 / 0")
    assert [fault.code for fault in served.reloaded()["faults"]] == ["slow-import"]
    project.write("gate", "")
    assert [fault.code for fault in served.reloaded()["faults"]] == ["import-failed"]
    assert served() == 1


@contextmanager
def writing(path):
    is_over = threading.Event()

    def write():
        with path.open("ab", buffering=0) as file:
            while not is_over.wait(0.005):
                file.write(b"line\n")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        is_over.set()
        writer.join()


@pytest.mark.parametrize("is_polled", [False, True])
def test_a_file_that_is_written_all_the_time_is_named_and_starts_no_reload(project, serve, monkeypatch, is_polled):
    if is_polled:
        monkeypatch.setattr("skillpin.reload.watcher.Watcher.dispatch", lambda self, event: None)
    code = "import pathlib\ndef main(): return pathlib.Path(__file__).with_name('out.txt').stat().st_size"
    served, log = serve(), project.root / "skill_packs/demo/it/out.txt"
    with writing(log):
        [fault] = wait_for(served.project.faults)
        assert (fault.code, fault.file) == ("busy-file", "skill_packs/demo/it/out.txt")
        assert "with a dot" in fault.hint
        project.write(CODE, code)
        size = wait_for(lambda: served() != 1 and served())
        wait_for(lambda: log.stat().st_size > size + 1500)
        size = served()
        wait_for(lambda: log.stat().st_size > size + 3000)
        assert served() == size
    wait_for(lambda: served() == log.stat().st_size)
    log.unlink()
    wait_for(lambda: not codes(served))


def test_the_servers_own_log_in_a_pack_is_named(project, serve, caplog):
    caplog.set_level(logging.INFO, "skillpin.reload")
    served, logger = serve(), logging.getLogger("skillpin.reload")
    logger.addHandler(handler := logging.FileHandler("skill_packs/demo/serve.log"))
    try:
        wait_for(lambda: "warning[busy-file]" in project.read("skill_packs/demo/serve.log"))
        assert served() == 1
    finally:
        logger.removeHandler(handler)
        handler.close()


def test_an_edit_on_a_full_disk_is_a_fault_and_goes_live_once_there_is_room(project, serve, monkeypatch):
    def full(*arguments):
        refusals.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    served, refusals = serve(), []
    assert served() == 1
    with monkeypatch.context() as patch:
        patch.setattr(store, "open", full, raising=False)
        project.write(CODE, "def main(): return 2")
        [fault] = served.reloaded()["faults"]
        assert fault.code == "unwritable"
        assert "No space left" in fault.message
        wait_for(lambda: len(refusals) > 4)
        assert codes(served) == ["unwritable"]
        assert served() == 1
        assert served.reloads.empty()
    wait_for(lambda: served() == 2)
    assert codes(served) == []
    assert list(project.root.glob(".skillpin/live/*/.draft-*")) == []


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"caf\xe9", "encoding"), (b"", "empty-file"), (b"x" * 2**21, "limit"), (None, "unreadable-file")],
    ids=["latin-1", "empty", "huge", "broken link"],
)
def test_an_unreadable_edit_of_a_skill_md_leaves_the_last_good_one(project, serve, content, code):
    project.write("skillpin.yaml", "agent_skills: {team: skills}")
    path = project.write("skills/it/SKILL.md", skill_md("it"))
    served = serve()
    if content is None:
        path.unlink()
        path.symlink_to("nowhere")
    else:
        path.write_bytes(content)
    assert served.reloaded()["held"] == ["team"]
    assert codes(served) == [code]
    assert served.project.skill("team/it").description == "About it."
    path.unlink()
    path.write_text(skill_md("it").replace("About", "On"))
    wait_for(lambda: not codes(served) and served.project.skill("team/it").description == "On it.")
    shutil.rmtree(path.parent)
    wait_for(lambda: codes(served) == ["no-skills"])
