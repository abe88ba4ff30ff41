"""`gc` keeps the files that runs and cached results need, whatever happens beside it."""

import asyncio
import os
import random
import threading
import time

import pytest

import skillpin
from filekit import CHAIN, add_docs, sha, stored
from kit import Folder, finish, wait_for
from skillpin import File
from skillpin.file_store.folder import FolderStorage


@pytest.fixture(autouse=True)
def docs(project):
    add_docs(project)


def gc(project, *arguments):
    with skillpin.Project(project.root) as opened:
        return opened.gc(*arguments).data["files"]


def age_holds(project, days):
    for hold in project.root.glob(".skillpin/files/v1/holds/*/*/*"):
        os.utime(hold, (time.time() - days * 86400,) * 2)


def test_a_file_goes_with_the_last_run_that_has_it(project):
    project.write("skillpin.yaml", "retention: 0s")
    waiting = project.flow(CHAIN.replace("docs/shout@0.1.0,", "docs/shout@0.1.0, approve: Go?,"))
    paused = project.run(waiting, doc=b"shared")
    project.run("docs/shout", doc=b"shared")
    assert gc(project) == {"dropped": 1, "kept": 1, "bytes": 6}
    assert project.do("answer", paused.id, True).outputs["text"] == "SHARED"
    assert project("gc").out.splitlines()[1] == "Dropped 2 files, and kept 0 in 0.0 MB."
    assert not [path for path in project.root.glob(".skillpin/files/**/*") if path.is_file()]


def test_without_retention_every_runs_files_stay(project):
    project.do("run", "docs/make", {"text": "hi"}, id="一" * 200)
    age_holds(project, 400)
    assert gc(project)["dropped"] == 0


def test_a_new_run_with_a_dropped_runs_id_has_none_of_its_files(project):
    project.write("skillpin.yaml", "retention: 0s")
    project.do("run", "docs/make", {"text": "old"}, id="daily")
    gc(project)
    project.write("skillpin.yaml", "")
    project.do("run", "docs/make", {"text": "new"}, id="daily")
    gc(project)
    assert stored(project) == [b"new"]


def test_an_upload_that_no_run_takes_stays_for_a_day(project):
    with skillpin.Project(project.root) as opened:
        opened.files.add(File.from_bytes(b"upload", name="a"))
    assert gc(project)["kept"] == 1
    age_holds(project, 2)
    assert gc(project)["dropped"] == 1


def test_a_summary_keeps_only_the_runs_own_inputs_and_outputs(project):
    flow = project.flow(CHAIN.replace('loud: "${{ steps.loud.outputs.result }}", ', ""))
    project.run(flow, doc=b"in full")
    project.write("skillpin.yaml", "record: summary")
    project.run(flow, doc=b"short")
    gc(project)
    assert stored(project) == [b"IN FULL", b"in full", b"short"]


def test_an_archive_gets_the_files_of_its_runs(project):
    project.write("skillpin.yaml", "retention: 0s")
    project.run("docs/make", text="hi")
    gc(project, "old.jsonl.gz")
    assert stored(project) == []
    assert project.read(f"old.jsonl.gz.files/{sha(b'hi')}") == "hi"


def test_projects_that_share_a_store_leave_each_others_files(project, tmp_path):
    other = Folder(tmp_path / "other")
    add_docs(other)
    for each in (project, other):
        each.write("skillpin.yaml", "retention: 0s\nfiles: {url: ../shared}")
        each.run("docs/make", text="both")
    run = other.run("docs/make", text="theirs")
    for hold in tmp_path.glob("shared/v1/holds/*/*/*"):
        os.utime(hold, (0, 0))
    assert gc(project) == {"dropped": 0, "kept": 2, "bytes": 10}
    assert run.outputs["result"].read_bytes() == b"theirs"
    assert gc(other)["dropped"] == 2


def test_a_journal_that_is_restored_elsewhere_still_has_its_files(project):
    run = project.run("docs/make", text="hi")
    (project.root / ".skillpin/files.id").unlink()
    with skillpin.Project(project.root) as opened:
        assert opened.get_run(run.id).outputs["result"].read_bytes() == b"hi"


CACHED = CHAIN.replace("docs/shout@0.1.0,", "docs/shout@0.1.0, cache: 1h,")


def test_the_cache_goes_by_content_and_holds_its_files(project):
    project.write("skillpin.yaml", "retention: 0s")
    flow, path = project.flow(CACHED), project.write("a.txt", "one")
    project.run(flow, doc=path)
    gc(project)
    assert stored(project) == [b"ONE"]
    run = project.run(flow, doc=path)
    assert "reused_from" in run.steps["loud"]
    assert run.outputs["loud"].read_bytes() == b"ONE"
    assert project.run(flow, doc=project.write("a.txt", "two")).outputs["text"] == "TWO"


def test_a_cached_result_whose_file_is_gone_is_made_again(project):
    project.run(project.flow(CACHED), doc=b"one")
    next(project.root.glob(f".skillpin/files/v1/content/*/{sha(b'ONE')}")).unlink()
    assert project.run("flows/main.yaml", doc=b"one").outputs["text"] == "ONE"


def test_the_files_of_cached_results_count_towards_the_caches_limit(project, monkeypatch):
    project.write("skillpin.yaml", "retention: 0s")
    project.run(project.flow(CACHED), doc=b"x" * 5000)
    monkeypatch.setattr("skillpin.limits.CACHE_BYTES", 4000)
    assert gc(project)["kept"] == 0


def test_a_rerun_keeps_the_files_that_it_reuses(project):
    first = project.run(project.flow(CHAIN), doc=b"hi")
    second = project.do("rerun", first.id, from_step="text")
    assert project.lines() == ["shout doc", "read doc", "read doc"]
    with skillpin.Project(project.root) as opened:
        opened._runner.journal.storage.delete_run(first.id)
    age_holds(project, 2)
    gc(project)
    assert (second.inputs["doc"].read_bytes(), second.outputs["loud"].read_bytes()) == (b"hi", b"HI")


class Interleaved(FolderStorage):
    """A folder that dawdles before and after each operation, so that a run and `gc` meet in every order."""

    def __init__(self, path, seed):
        super().__init__(path)
        self._random = random.Random(seed)
        for name in ("put", "size", "delete", "get"):
            setattr(self, name, self._dawdling(getattr(self, name)))

    def _dawdling(self, operation):
        def dawdle(*arguments):
            time.sleep(self._random.choice([0, 0, 0.002, 0.008]))
            result = operation(*arguments)
            time.sleep(self._random.choice([0, 0, 0.002]))
            return result

        return dawdle


@pytest.mark.parametrize("runs", [60, pytest.param(3000, marks=pytest.mark.long)])
def test_gc_beside_running_flows_removes_no_file_that_is_needed(project, runs):
    class Plugin:
        @skillpin.hookimpl
        def skillpin_file_storage(self):
            return Interleaved(project.root / "store", seed=1)

    project.write("skillpin.yaml", "retention: 0s\ndurability: normal\nfiles: {url: 'slow://'}")
    flow = project.flow(CHAIN.replace("docs/shout@0.1.0,", "docs/shout@0.1.0, approve: Go?,"))
    is_done, dropped = threading.Event(), []

    def collect():
        with skillpin.Project(project.root, plugins=[Plugin()]) as opened:
            while not is_done.is_set():
                dropped.append(opened.gc().data["files"]["dropped"])

    async def run_all(opened):
        for number in range(runs):  # Each takes the bytes that `gc` is just dropping with the run before.
            text = "ab"[number // 3 % 2]
            paused = await opened.run(flow, {"doc": text.encode()})
            ended.clear()
            try:
                await opened.answer(paused.id, True)
            except skillpin.CheckError as error:  # It was dropped before it could be read back.
                assert error.faults[0].code == "unknown-run"  # noqa: PT017
            assert ended == ["succeeded"]

    ended = []

    def note(event):
        if event.type == "run" and event.data["status"] != "running":
            ended.append(event.data["status"])

    collector = threading.Thread(target=collect)
    collector.start()
    try:
        with skillpin.Project(project.root, plugins=[Plugin()]) as opened, opened.following(note):
            asyncio.run(run_all(opened))
    finally:
        is_done.set()
        collector.join()
    assert sum(dropped) > 0


def test_a_holder_that_comes_while_gc_deletes_stores_the_file_again(project):
    project.write("skillpin.yaml", "retention: 0s\nfiles: {url: 'held://'}")
    is_deleting, runs = threading.Event(), []

    class Remote(skillpin.FileStorage):
        """Not a folder to skillpin, which so puts no bytes that are there. It deletes only once a new hold has come."""

        folder = FolderStorage(project.root / "store")
        put, get, size, list = folder.put, folder.get, folder.size, folder.list

        def delete(self, key):
            if "/content/" in key:
                is_deleting.set()
                wait_for(lambda: any(self.list("v1/holds")))
                time.sleep(0.1)
            self.folder.delete(key)

    class Plugin:
        @skillpin.hookimpl
        def skillpin_file_storage(self):
            return Remote()

    def run_again():
        is_deleting.wait(30)
        runs.append(asyncio.run(opened.run("docs/make", {"text": "hi"})))

    with skillpin.Project(project.root, plugins=[Plugin()]) as opened:
        asyncio.run(opened.run("docs/make", {"text": "hi"}))
        thread = threading.Thread(target=run_again)
        thread.start()
        assert opened.gc().data["files"]["dropped"] == 1
        thread.join()
    assert (project.root / f"store/v1/content/{sha(b'hi')[:2]}/{sha(b'hi')}").read_bytes() == b"hi"
    assert runs[0].status == "succeeded"


@pytest.mark.parametrize("kills", [5, pytest.param(150, marks=pytest.mark.long)])
def test_a_kill_never_leaves_a_finished_step_whose_file_is_missing(project, kills):
    add_docs(
        project,
        "\n@skillpin.skill(effects='none')\ndef fill(n: int) -> bytes:\n    note(n)\n    return b'%d;' % n * 20_000\n",
    )
    items = list(range(40 * kills))
    flow = project.flow(
        f'steps:\n  each: {{uses: docs/fill@0.1.0, for_each: {items}, concurrency: 3, with: {{n: "${{{{ item }}}}"}}}}'
    )
    seeded, checked = random.Random(17), 0
    for _ in range(kills):
        wanted = len(project.lines()) + seeded.randrange(1, 12)
        process = project.start("run", flow, "--id", "killed")
        wait_for(lambda: len(project.lines()) >= wanted, 90, pause=0.001)  # noqa: B023
        time.sleep(seeded.random() / 300)
        process.kill()
        finish(process)
        with skillpin.Project(project.root) as opened:
            opened.gc()
            for item in opened.get_run("killed").steps["each"].get("items", [])[checked:]:
                if item["status"] == "succeeded":
                    assert opened.files.get(item["outputs"]["result"]).read_bytes() == b"%d;" % item["index"] * 20_000
                    checked += item["index"] == checked
    assert checked
    assert not list(project.root.glob(".skillpin/live/*/skillpin-file-*"))


def test_the_keys_of_the_store_are_those_of_its_format(project):
    project.write(".skillpin/files.id", "0a1b")
    run = project.do("run", "docs/make", {"text": "hi"}, id="one")
    start = "".join(filter(str.isdigit, run.started_at))
    store = project.root / ".skillpin/files"
    assert sorted(str(path.relative_to(store)) for path in store.rglob("*") if path.is_file()) == [
        f"v1/content/8f/{sha(b'hi')}",
        f"v1/holds/8f/{sha(b'hi')}/run,0a1b,{start},b25l",
    ]
