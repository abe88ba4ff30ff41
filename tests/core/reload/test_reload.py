"""Edits and installs go live in a watching project, and mistakes do not."""

import asyncio
import json
import os
import queue
import random
import shutil
import subprocess
import sys
import threading
import time

import pytest

import skillpin
from kit import ENVIRONMENT, pack_distribution, skill_files, skill_md, wait_for

pytestmark = pytest.mark.disk  # A disk reuses inodes, which memory does not.

CONTRACT = "outputs: {n: integer}"
CODE = "skill_packs/demo/it/code.py"


class Served:
    """A watching project whose event loop runs on a thread of its own."""

    def __init__(self):
        self.reloads = queue.Queue()
        self.project = skillpin.Project(".", watch=True, plugins=[self])
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

    @skillpin.hookimpl
    def skillpin_observe(self, event):
        if event.type == "reload":
            self.reloads.put(event.data)

    def reloaded(self):
        return self.reloads.get(timeout=20)

    def start(self, target="demo/it"):
        return asyncio.run_coroutine_threadsafe(self.project.run(target), self.loop)

    def __call__(self, target="demo/it"):
        try:
            return self.start(target).result(20).outputs["n"]
        except skillpin.CheckError as error:
            return error.faults[0].code

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.project.close()
        self.loop.close()


@pytest.fixture
def serve(project, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    project.write("skillpin.yaml", "durability: normal")
    project.skill("it", CONTRACT, "def main(): return 1")
    opened = []
    yield lambda: opened.append(Served()) or opened[-1]
    for each in opened:
        each.close()


def test_an_edit_of_the_same_size_in_the_same_second_goes_live(project, serve):
    served, before = serve(), (project.root / CODE).stat()
    assert served() == 1
    os.utime(project.write(CODE, "def main(): return 2"), ns=(before.st_atime_ns, before.st_mtime_ns))
    report = served.reloaded()
    assert (report["files"], report["packs"], report["faults"], served()) == (
        [str(project.root / CODE)],
        ["demo"],
        [],
        2,
    )
    assert 0 < report["seconds"] < 20


@pytest.mark.parametrize(
    "file", [CODE, "skill_packs/demo/it/skill.yaml", "skill_packs/demo/pack.yaml", "flows/main.yaml"]
)
@pytest.mark.parametrize("style", ["rename away", "temp and rename"])
def test_the_skill_never_vanishes_during_a_save(project, serve, style, file):
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0}}\noutputs: {n: '${{ steps.a.outputs.n }}'}")
    served, path = serve(), project.root / file
    text = path.read_text() + "\n# saved"
    if style == "rename away":
        path.rename(f"{path}~")
        saving = threading.Timer(0.15, path.write_text, [text])
    else:
        saving = threading.Timer(0.15, project.write(f"{file}.tmp", text).rename, [path])
    saving.start()
    answers = set()
    while served.reloads.empty():
        answers.add(served(flow))
    saving.join()
    report = served.reloaded()
    assert (answers, report["files"], report["faults"], report["removed"]) == ({1}, [str(path)], [], [])


def test_a_save_in_chunks_is_one_reload_and_reading_is_none(project, serve):
    served = serve()
    project.write("skill_packs/demo/it/.code.py.swp", "swap")
    # Another process, so that this one's threads cannot stretch the pauses.
    chunks = "import time\nwith open(%r, 'wb', 0) as file:\n for chunk in (b'def ma', b'in(): ret', b'urn 2'): file.write(chunk); time.sleep(0.01)"
    subprocess.run([sys.executable, "-c", chunks % CODE], check=True)
    assert (served.reloaded()["faults"], served()) == ([], 2)
    for _ in range(100):
        for path in project.root.glob("skill_packs/**/*.*"):
            path.read_bytes()
    project.write("skill_packs/demo/marker.txt", "x")
    assert served.reloaded()["files"] == [str(project.root / "skill_packs/demo/marker.txt")]


def test_a_helper_a_data_file_a_contract_and_a_flow_each_go_live(project, serve):
    code = "import pathlib\ndef main(**k):\n    from demo.helper import N\n    return N + int(pathlib.Path(__file__).with_name('n.md').read_text()) + sum(k.values())"  # fmt: skip
    project.skill("it", CONTRACT, code)
    project.write("skill_packs/demo/helper.py", "N = 0")
    project.write("skill_packs/demo/it/n.md", "0")
    text = "steps: {a: {uses: demo/it@1.0.0}}\noutputs: {n: '${{ steps.a.outputs.n + 0 }}'}"
    project.write("elsewhere/main.yaml", text)
    served = serve()
    flow = served.project.flow("elsewhere/main.yaml")
    assert (served(flow), served(flow), served.reloads.empty()) == (0, 0, True)
    edits = {
        1: ("skill_packs/demo/helper.py", "N = 1"),
        11: ("skill_packs/demo/it/n.md", "10"),
        111: (
            "skill_packs/demo/it/skill.yaml",
            project.read("skill_packs/demo/it/skill.yaml") + "\ninputs: {x: {default: 100}}",
        ),
        1111: ("elsewhere/main.yaml", text.replace("+ 0", "+ 1000")),
    }
    for answer, edit in edits.items():
        project.write(*edit)
        wait_for(lambda answer=answer: served(flow) == answer)


@pytest.mark.parametrize(
    ("file", "mistake", "code"),
    [
        (CODE, "def main(: return 2", "python-syntax"),
        (CODE, "import sys; sys.exit()", "import-failed"),
        (CODE, "def main(x): return 2", "missing-input"),
        ("skill_packs/demo/lazy.py", "def (", "python-syntax"),
        ("skill_packs/demo/it/skill.yaml", "name: [", "yaml-syntax"),
        ("skill_packs/demo/pack.yaml", "name: [", "yaml-syntax"),
        ("flows/main.yaml", "steps: {a: {uses: demo/nope@1.0.0}}", "unknown-skill"),
        ("skillpin.yaml", "durability: maybe", "bad-value"),
        ("skillpin.lock", "{", "bad-lock"),
    ],
)
def test_a_mistake_leaves_the_last_good_code_serving_with_the_fault_shown(project, serve, caplog, file, mistake, code):
    project.write("skill_packs/demo/lazy.py", "")
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0}}\noutputs: {n: '${{ steps.a.outputs.n }}'}")
    project("lock")
    served, good = serve(), project.read(file)
    project.write(file, mistake)
    report = served.reloaded()
    assert ([fault.code for fault in report["faults"]], len(report["held"]), served(flow)) == ([code], 1, 1)
    assert [fault.code for fault in served.project.faults()] == [code]
    wait_for(lambda: f"error[{code}]" in caplog.text)
    project.write(file, good)
    assert (served.reloaded()["held"], served.project.faults()) == ([], [])
    project.write(CODE, "def main(): return 2")
    wait_for(lambda: served(flow) == 2)


@pytest.mark.parametrize("mistake", ["name: demo\nversion: [", "[", "name: Demo\nversion: 1.0.0", ""])
def test_a_pack_in_a_folder_of_another_name_outlasts_a_broken_pack_yaml(project, serve, mistake):
    (project.root / "skill_packs/demo").rename(project.root / "skill_packs/acme")
    served = serve()
    project.write("skill_packs/acme/pack.yaml", mistake)
    assert (served.reloaded()["held"], served()) == (["demo"], 1)


def test_an_edit_that_lacked_a_library_goes_live_once_that_is_installed(project, serve, monkeypatch, tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)
    served = serve()
    project.write(CODE, "import latecomer\ndef main(): return latecomer.N")
    assert (served.reloaded()["held"], served()) == (["demo"], 1)
    (site / "latecomer.py").write_text("N = 2")
    (site / "latecomer-1.0.dist-info").mkdir()
    wait_for(lambda: served() == 2)


def test_an_edit_that_a_copy_of_the_pack_held_back_goes_live_when_the_copy_is_gone(project, serve):
    served = serve()
    shutil.copytree(project.root / "skill_packs/demo", project.root / "skill_packs/copy")
    wait_for(lambda: [fault.code for fault in served.project.faults()] == ["duplicate-pack"])
    project.write(CODE, "def main(): return 2")
    assert served() == 1
    shutil.rmtree(project.root / "skill_packs/copy")
    wait_for(lambda: (served(), served.project.faults()) == (2, []))


def test_one_packs_fault_does_not_hold_back_anothers_edit(project, serve):
    project.skill("it", CONTRACT, "def main(): return 1", pack="other")
    served = serve()
    project.write(CODE, "def main(:")
    project.write("skill_packs/other/it/code.py", "def main(): return 2")
    wait_for(lambda: served("other/it") == 2)
    assert served() == 1


def test_a_skill_that_was_already_broken_does_not_hold_back_its_neighbour(project, serve):
    project.skill("bad", "", "def main(x): ...")
    served = serve()
    project.write(CODE, "def main(): return 2")
    assert ([fault.code for fault in served.reloaded()["faults"]], served()) == (["missing-input"], 2)


def test_skills_and_packs_are_added_renamed_switched_off_and_removed(project, serve):
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0}}")
    served = serve()
    project.skill("more", CONTRACT, "def main(): return 5")
    assert (served.reloaded()["added"], served("demo/more")) == (["demo/more@1.0.0"], 5)
    project.skill("it", CONTRACT, "def main(): return 6", pack="new")
    wait_for(lambda: served("new/it") == 6)
    (project.root / "skill_packs/new").rename(project.root / "skill_packs/renamed")
    project.write("skill_packs/renamed/it/code.py", "def main(): return 7")
    wait_for(lambda: served("new/it") == 7)
    project.write("skillpin.yaml", "disable: [new/it]")
    wait_for(lambda: served("new/it") == "disabled")
    shutil.rmtree(project.root / "skill_packs/demo/it")
    while not (report := served.reloaded())["removed"]:
        pass
    assert (report["removed"], [(fault.file, fault.code) for fault in report["faults"]]) == (
        ["demo/it@1.0.0"],
        [(flow, "unknown-skill")],
    )
    shutil.rmtree(project.root / "skill_packs")
    wait_for(lambda: served("demo/more") == "unknown-pack")
    project.skill("it", CONTRACT, "def main(): return 8")
    wait_for(lambda: served() == 8)


def test_a_new_lock_goes_live(project, serve):
    project.flow("steps: {a: {uses: demo/it@1.0.0}}")
    project("lock")
    lock = (project.root / "skillpin.lock").rename(project.root / "aside")
    project.skill("it", CONTRACT, "def main(): return 2", version="2.0.0")
    served = serve()
    assert served("demo/it@1.0.0") == "unknown-version"
    lock.rename(project.root / "skillpin.lock")
    wait_for(lambda: served("demo/it@1.0.0") == 1)


def generations():
    return {name.partition(".")[0] for name in sys.modules if name.startswith("_pack_demo_")}


def test_a_run_under_way_ends_on_its_own_code_which_is_then_freed(project, serve):
    slow = "import os, time\ndef main():\n    open('started', 'w')\n    while not os.path.exists('go'): time.sleep(0.005)\n    from ..lazy import N\n    return N"  # fmt: skip
    project.skill("slow", CONTRACT, slow)
    project.write("skill_packs/demo/lazy.py", "N = 1")
    served = serve()
    running = served.start("demo/slow")
    wait_for((project.root / "started").exists)
    for n in (2, 3, 4):
        project.write("skill_packs/demo/lazy.py", f"N = {n}")
        served.reloaded()
    assert len(generations()) == 2
    project.write("go", "")
    assert (running.result(20).outputs, served("demo/slow"), len(generations())) == ({"n": 1}, 4, 1)
    wait_for(lambda: len(list(project.root.glob(".skillpin/store/*"))) == 1)


def test_nested_models_are_the_new_ones_after_a_reload(project, serve):
    models = "from __future__ import annotations\nfrom typing import Optional\nfrom pydantic import BaseModel\nclass Order(BaseModel):\n    item: Optional['Item']\nclass Item(BaseModel):\n    price: int = 1"  # fmt: skip
    project.write("skill_packs/demo/models.py", models)
    code = "from typing import Optional\nfrom ..models import Item, Order\ndef main(order: Optional['Order'] = Order(item={})) -> int:\n    return order.item.price if type(order.item) is Item else 0"  # fmt: skip
    project.skill("it", "inputs: {order: {type: object, optional: true}}\n" + CONTRACT, code)
    flow = project.flow(
        "steps: {a: {uses: demo/it@1.0.0, with: {order: {item: {}}}}}\noutputs: {n: '${{ steps.a.outputs.n }}'}"
    )
    served = serve()
    assert served(flow) == 1
    project.write("skill_packs/demo/models.py", models.replace("= 1", "= 2"))
    assert (served.reloaded()["faults"], served(flow)) == ([], 2)


@pytest.mark.parametrize("failure", ["cannot start", "stays silent"])
def test_polling_finds_the_edit_without_the_watcher(project, serve, monkeypatch, failure):
    def schedule(*arguments, **options):
        if failure == "cannot start":
            raise OSError("inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.api.BaseObserver.schedule", schedule)
    served = serve()
    project.write(CODE, "def main(): return 2")
    wait_for(lambda: served() == 2)


CALLER = """
import asyncio, skillpin
async def main():
    last = None
    async with skillpin.Project(".", watch=True) as project:
        while True:
            try:
                seen = (await project.run("text/it")).outputs["n"]
            except skillpin.CheckError as error:
                seen = error.faults[0].code
            if seen != last:
                print(last := seen, flush=True)
            await asyncio.sleep(0.001)
asyncio.run(main())
"""


def test_pip_installs_upgrades_and_uninstalls_take_effect_and_none_is_seen_half_done(project, env):
    def files(n):
        code = "import importlib\ndef main(): return sum(importlib.import_module(f'..m{i}', __package__).N for i in range(100))"
        return {**skill_files("it", CONTRACT, code), **{f"m{i}.py": f"N = {n}" for i in range(100)}}

    def pip(*arguments):
        subprocess.run(
            [env.python, "-m", "pip", "-q", *arguments],
            env={**ENVIRONMENT, "PIP_NO_INDEX": "1"},
            check=True,
            capture_output=True,
        )

    editable = pack_distribution(env.folder / "editable", "text", "3.0.0", files(3))
    steps = [
        (lambda: None, "unknown-pack"),
        (lambda: pip("install", env.release("text", "1.0.0", files(1))), "100"),
        (lambda: pip("install", "-U", env.release("text", "2.0.0", files(2))), "200"),
        (lambda: pip("install", "--no-build-isolation", "-e", editable), "300"),
        (lambda: (editable / "src/acme_text/m0.py").write_text("N = 4"), "301"),
        (lambda: pip("uninstall", "-y", "acme-text"), "unknown-pack"),
    ]
    project.write("skillpin.yaml", "durability: normal")
    with subprocess.Popen([env.python, "-c", CALLER], env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as caller:
        watchdog = threading.Timer(100, caller.kill)
        watchdog.start()
        try:
            for step, expected in steps:
                step()
                assert caller.stdout.readline().strip() == expected
        finally:
            watchdog.cancel()
            caller.kill()


@pytest.mark.parametrize("edits", [30, pytest.param(500, marks=pytest.mark.long)])
def test_under_constant_calls_no_edit_fails_a_call_or_mixes_versions(project, serve, edits):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments],
            check=True,
            capture_output=True,
        )

    def code(n):
        imports = "".join(f"    from ..m{i} import N as n{i}\n" for i in range(40))
        return f"def main():\n{imports}    return [{n}, *sorted({{{', '.join(f'n{i}' for i in range(40))}}})]"

    git("init")
    for branch in (0, 1):
        for i in range(40):
            project.write(f"skill_packs/demo/m{i}.py", f"N = {branch}")
        git("checkout", "-b", f"b{branch}")
        git("add", "skill_packs/demo/m*.py")
        git("commit", "-m", "Modules")
    project.skill("it", "outputs: {n: array}", code(0))
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0}, b: {uses: demo/it@1.0.0, needs: a}}\noutputs: {n: ['${{ steps.a.outputs.n }}', '${{ steps.b.outputs.n }}']}")  # fmt: skip
    served, seen, is_over = serve(), [None], threading.Event()

    def call():
        while not is_over.is_set():
            try:
                answer = served(flow)
            except Exception as error:
                answer = repr(error)
            if answer != seen[-1]:
                seen.append(answer)

    caller = threading.Thread(target=call)
    caller.start()
    good, branch, choose = 0, 1, random.Random(4).choice
    try:
        for n in range(1, edits + 1):
            kind = choose(["good", "good", "syntax", "mismatch", "checkout"])
            if kind == "checkout":
                branch = 1 - branch
                git("checkout", f"b{branch}")
            if kind in ("good", "checkout"):
                good = n
                project.write(CODE, code(n))
                wait_for(lambda expected=[[good, branch]] * 2: seen[-1] == expected)
            else:
                project.write(CODE, f"def main(: {n}" if kind == "syntax" else f"def main(x{n}): ...")
                wait_for(served.project.faults)
                time.sleep(choose([0, 0.03]))
    finally:
        is_over.set()
        caller.join()
    assert [
        json.dumps(each) for each in seen[1:] if isinstance(each, str) or each[0] != each[1] or len(each[0]) != 2
    ] == []


def test_a_built_pack_is_polled_past_a_broken_link_and_reports_only_real_files(project, serve):
    project.write("skillpin.yaml", "agent_skills: {team: skills}")
    outside = project.write("outside/SKILL.md", skill_md("old"))
    (project.root / "skills").mkdir()
    (project.root / "skills/it").symlink_to(outside.parent)
    (project.root / "skills/broken").symlink_to("nowhere")
    served = serve()
    project.write("outside/SKILL.md", skill_md("old").replace("About", "On"))
    assert served.reloaded()["files"] == [str(project.root / "skills/it/SKILL.md")]
