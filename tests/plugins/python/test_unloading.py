"""What a pack registers for the whole process goes live on an edit, and is released with its snapshot."""

import asyncio
import gc
import logging
import time
import weakref

import pytest
from prometheus_client import REGISTRY

import skillpin

CONTRACT = "outputs: {n: {}}"


@pytest.fixture
def edit(project):
    """Saves the skill `demo/it` of a watching project, and calls it once that edit has gone live."""
    project.skill("it", CONTRACT, "def main(): return 0")
    edits = iter(range(1, 1000))

    async def save_and_call(code):
        number = next(edits)
        project.skill("it", CONTRACT, f"{code}\ndef main():\n    work()\n    return {number}")
        deadline = time.monotonic() + 10
        while (await watching.run("demo/it")).outputs != {"n": number}:
            assert time.monotonic() < deadline, watching.faults()
            await asyncio.sleep(0.01)

    with asyncio.Runner() as runner, skillpin.Project(project.root, watch=True) as watching:
        runner.run(watching.run("demo/it"))
        yield lambda code: runner.run(save_and_call(code))


COUNTER = "from prometheus_client import Counter\nCALLS = Counter('demo_calls', 'Calls.', {labels})\n"


def test_an_edit_beside_a_prometheus_counter_goes_live_and_the_count_goes_on(edit):
    edit(COUNTER.format(labels=[]) + "def work(): CALLS.inc(1000)")
    edit(COUNTER.format(labels=[]) + "def work(): CALLS.inc(0.5)")
    assert REGISTRY.get_sample_value("demo_calls_total") % 1000 == 0.5
    assert REGISTRY.get_sample_value("demo_calls_total") > 1000
    edit(COUNTER.format(labels=["kind"]) + "def work(): CALLS.labels('a').inc()")
    assert REGISTRY.get_sample_value("demo_calls_total", {"kind": "a"}) == 1


def two_versions(project, code, contract=CONTRACT):
    """A flow that calls a locked version of a skill, and a newer one."""
    project.skill("it", contract, code)
    project.flow("steps: {a: {uses: demo/it@1.0.0}}", "old")
    assert project("lock").code == 0
    project.skill("it", contract, code, version="2.0.0")
    return project.flow("steps: {a: {uses: demo/it@1.0.0}, b: {uses: demo/it@2.0.0, needs: [a]}}")


def test_two_versions_share_a_counter_which_goes_with_the_last(project):
    code = "import prometheus_client as prom\nCALLS = prom.Counter('both', 'Calls.')\n"
    code += "def main():\n    CALLS.inc()\n    return prom.REGISTRY.get_sample_value('both_total')"
    assert project.run(two_versions(project, code)).steps["b"]["outputs"] == {"n": 2}
    assert REGISTRY.get_sample_value("both_total") is None


def test_another_registry_that_refuses_a_second_version_is_met_with_the_remedy(project):
    code = "import multiprocessing\nmultiprocessing.set_start_method('spawn')\ndef main(): return 1"
    faults = project("run", two_versions(project, code), "--json").json["faults"]
    (hint,) = [fault["hint"] for fault in faults if fault["code"] == "import-failed"]
    assert "Restart, or isolate it" in hint


def test_isolation_lets_two_versions_use_such_a_registry(project):
    code = "import multiprocessing\nmultiprocessing.set_start_method('spawn')\ndef main(): return 1"
    assert project("run", two_versions(project, code, CONTRACT + "\nisolation: process")).code == 0


@pytest.mark.parametrize("guard", ["True", "not log.handlers"])
def test_reloads_leave_one_logging_handler(project, edit, guard):
    code = f"import logging\nlog = logging.getLogger('unloading {guard}')\n"
    code += f"if {guard}: log.addHandler(logging.FileHandler('log'))\n"
    for _ in range(5):
        edit(code + "def work(): ...")
    edit(code + "def work(): ...")
    logging.getLogger(f"unloading {guard}").warning("once")
    assert project.lines() == ["once"]


def test_a_handler_is_closed_with_the_last_snapshot_and_the_hosts_own_stays(project):
    logger, own = logging.getLogger("unloading.shared"), logging.NullHandler()
    logger.addHandler(own)
    code = "import logging\nlogging.getLogger('unloading.shared').addHandler(logging.FileHandler('log'))\n"
    project.skill("it", "", code + "def main(): ...", pack="alone")  # Another test may have left `demo` loaded.
    project.run("alone/it")
    assert logger.handlers == [own]


def test_exit_functions_run_once_when_their_snapshot_goes(project, edit):
    code = "import atexit\n@atexit.register\ndef bye(): print({}, file=open({!r}, 'a'), flush=True)\n"
    code += "def never(): raise SystemExit\natexit.register(never)\natexit.unregister(never)\ndef work(): ..."
    for number in range(3):
        edit(code.format(number, str(project.root / "log")))
    assert project.lines() == ["0", "1"]


def test_an_exit_function_runs_once_in_a_command(project):
    code = "import atexit\natexit.register(lambda word: print(word, file=open('log', 'a'), flush=True), word='bye')\n"
    project.skill("it", "", code + "def main(): ...")
    assert project("run", "demo/it").code == 0
    assert project.lines() == ["bye"]


@pytest.mark.parametrize(
    "holder",
    [
        "HINT = typing.Optional[Model], typing.List[Model], typing.Annotated[Model, 1]",
        "class Order(pydantic.BaseModel):\n    item: typing.Optional[Model] = None",
        "atexit.register(lambda: Model)",
        "class Handler(logging.NullHandler):\n    model = Model\nlogging.getLogger('held').addHandler(Handler())",
    ],
)
def test_the_classes_of_an_old_edit_are_freed(edit, holder, monkeypatch):
    models = weakref.WeakSet()
    monkeypatch.setattr(gc, "models_of_edits", models, raising=False)
    code = "import atexit, gc, logging, pydantic, typing\nclass Model(pydantic.BaseModel):\n    n: int\n"
    for _ in range(6):
        edit(f"{code}gc.models_of_edits.add(Model)\n{holder}\ndef work(): ...")
    gc.collect()
    gc.collect()
    assert len(models) == 1
