"""The hooks. docs/plugins.md holds a plugin with a kind, which test_docs.py installs and runs."""

import asyncio
import threading

import pytest

import skillpin

HEAD = "import skillpin\n@skillpin.hookimpl\n"


def test_a_plugin_adds_a_section_a_pack_source_and_a_check(project):
    class Plugin:
        @skillpin.hookimpl
        def skillpin_sections(self):
            return {"extra": {"type": "string"}}

        @skillpin.hookimpl
        def skillpin_packs(self, root, settings):
            yield skillpin.PackSource("demo", root / settings["extra"])

        @skillpin.hookimpl
        def skillpin_check(self, flow):
            return [] if flow.description else [skillpin.Fault("undescribed", f"{flow.name} has no description")]

    project.skill("it", "", "def main(): ...")
    project.write("skillpin.yaml", "packs: []\nextra: skill_packs/demo")
    with skillpin.Project(".", plugins=[Plugin()]) as opened, pytest.raises(skillpin.CheckError) as refused:
        opened.flow("demo/it")
    assert str(refused.value) == "error[undescribed] demo/it@1.0.0 has no description"
    assert project("list", "--json").codes == ["unknown-key"]


def test_an_observer_sees_a_run_in_order_and_cannot_hold_it_up_or_fail_it(project):
    seen, released = [], threading.Event()

    class Observer:
        @skillpin.hookimpl
        def skillpin_observe(self, event):
            released.wait()
            seen.append((event.type, event.step, event.data.get("status") or event.data["done"]))
            raise RuntimeError

    project.skill("it", "", "import skillpin\ndef main(ctx: skillpin.Context): ctx.progress(1, 2)")
    with skillpin.Project(".", plugins=[Observer()]) as opened:
        assert asyncio.run(opened.run("demo/it")).status == "succeeded"
        released.set()
    assert seen == [("run", None, "running"), ("step", "it", "running"), ("progress", "it", 1), ("step", "it", "succeeded"), ("run", None, "succeeded")]  # fmt: skip


def test_an_observer_that_is_stuck_or_exits_starves_no_other(project, monkeypatch, caplog):
    monkeypatch.setattr("skillpin.execution.observers._BACKLOG", 2)
    released, heard = threading.Event(), threading.Semaphore(0)

    class Observer:
        def __init__(self, act):
            self.act = act

        @skillpin.hookimpl
        def skillpin_observe(self, event):
            self.act()

    def stop():
        heard.release()
        raise KeyboardInterrupt

    project.skill("it", "", "def main(): pass")
    # Each event is waited for, so that only the stuck observer falls behind.
    told = []
    with (
        skillpin.Project(".", plugins=[Observer(released.wait), Observer(stop)]) as opened,
        opened.following(lambda event: told.append(not told or heard.acquire(timeout=30))),
    ):
        assert asyncio.run(opened.run("demo/it")).status == "succeeded"
        released.set()
    assert told == [True] * 4
    assert sorted(each.message[:24] for each in caplog.records) == [
        "An observer failed; its ",
        "An observer was too slow",
    ]


def test_a_plugin_that_misuses_a_hook_is_a_fault_and_the_rest_works(project, env):
    env.install_plugin("a_typo", HEAD + "def skillpin_kind(): ...")
    env.install_plugin("b_async", HEAD + "async def skillpin_kinds(): ...")
    env.install_plugin("c_raises", HEAD + "def skillpin_kinds(): raise ValueError('no')")
    env.install_plugin("d_command", HEAD + "def skillpin_commands(app): app.command('run')(lambda: None)")
    env.install_plugin("python", "")
    assert project("run", "std/chunk", "-i", "text=a", "-i", "size=1").out == 'chunks: ["a"]\n'
    messages = sorted(fault["message"] for fault in project("check", "--json").json["faults"])
    assert [message.partition(": ")[0] for message in messages] == [
        'acme_d_command adds a second command "run"',
        'plugin "a_typo" of acme-a_typo could not be loaded',
        'plugin "b_async" of acme-b_async could not be loaded',
        'plugin "c_raises" of acme-c_raises failed in skillpin_kinds',
        'skillpin and acme-python both have a plugin named "python"',
    ]


def test_a_kind_renames_codes_and_a_renamed_timeout_still_counts_as_cut_off(project):
    class Slow(skillpin.Kind):
        key = "slow"

        def load(self, skill):
            async def call(inputs, attempt):
                await asyncio.Event().wait()

            retry = {"attempts": 2, "backoff": 0, "on": ["SLOW"]}
            return skillpin.Implementation(call, timeout=0.01, retry=retry, codes={"timeout": "SLOW"})

    class Plugin:
        @skillpin.hookimpl
        def skillpin_kinds(self):
            return [Slow()]

    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\n")
    for name, more in (("read", ""), ("pay", "at_most_once: true\n")):
        project.write(f"skill_packs/demo/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\nslow: yes\n{more}")
    with skillpin.Project(".", plugins=[Plugin()]) as opened:
        assert asyncio.run(opened.trial("demo/read")).error["code"] == "SLOW"
        assert asyncio.run(opened.run("demo/pay")).status == "paused"


@pytest.mark.parametrize(
    ("flow", "step", "stop", "is_given_up"),
    [
        ("timeout: 1s", "", None, True),
        ("", "timeout: 50ms", None, True),
        ("", "", "cancel", True),
        ("timeout: 1h", "timeout: 1h", "interrupt", False),
    ],
)
def test_a_kind_can_tell_a_timeout_or_a_cancel_from_an_interruption(project, flow, step, stop, is_given_up):
    seen, started = [], asyncio.Event()

    async def call(inputs, attempt):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            seen.append(attempt.is_given_up)

    class Waiting(skillpin.Kind):
        key = "wait"

        def load(self, skill):
            return skillpin.Implementation(call)

        @skillpin.hookimpl
        def skillpin_kinds(self):
            return [self]

    async def main():
        async with skillpin.Project(project.root, plugins=[Waiting()]) as opened:
            running = asyncio.create_task(opened.run("flows/main.yaml", id="one"))
            await asyncio.wait_for(started.wait(), 30)
            if stop == "cancel":
                await opened.cancel("one")
            elif stop:
                running.cancel()
            await asyncio.gather(running, return_exceptions=True)

    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\n")
    project.write("skill_packs/demo/wait/skill.yaml", "name: wait\nversion: 1.0.0\nwait: true\n")
    project.flow(f"name: main\n{flow}\nsteps:\n  wait: {{uses: demo/wait@1.0.0, {step}}}\n")
    asyncio.run(main())
    assert seen == [is_given_up]


@pytest.mark.parametrize(("build", "severity"), [(None, "warning"), (lambda: ({}, []), "error")])
def test_a_pack_source_for_a_folder_that_is_already_a_pack_is_a_fault(project, build, severity):
    class Plugin:
        @skillpin.hookimpl
        def skillpin_packs(self, root):
            yield skillpin.PackSource("demo", root / "skill_packs/demo", build=build)

    project.skill("it", "", "def main(): ...")
    with skillpin.Project(".", plugins=[Plugin()]) as opened:
        (fault,) = opened.check()
    assert (fault.code, fault.file, fault.severity) == ("unused-source", "skill_packs/demo", severity)
