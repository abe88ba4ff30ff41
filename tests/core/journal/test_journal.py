"""The journal's size, large values, and a disk that fails."""

import gzip
import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import skillpin
from kit import ENVIRONMENT, add_flow_skill, add_work, work

MB = 1024 * 1024
BIG = (
    "inputs: {mb: integer}\noutputs: {text: string, n: integer}",
    "import os\ndef main(mb): return {'text': os.urandom(mb * 2 ** 19).hex(), 'n': mb}",
)


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)
    project.skill("big", *BIG)
    project.skill("size", "inputs: {x: {}}\noutputs: {n: integer}", "def main(x): return len(x)")


def size(project):
    return sum(path.stat().st_size for path in project.root.glob(".skillpin/runs.db*"))


def peak_memory(project, *arguments):
    """Of the command, in MB."""
    script = "import atexit; from skillpin_plugins.cli.main import main; atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=ENVIRONMENT, capture_output=True, text=True, check=True
    )
    return int(done.stderr.partition("VmHWM:")[2].split()[0]) / 1024


def test_runs_are_filtered_by_flow_status_and_age(project):
    for run_id, fails in (("a", 0), ("b", 1)):
        project("run", "demo/work", "--id", run_id, "-i", f"fails={fails}")
    project("run", project.flow("steps:\n" + work("a")), "--id", "c")

    def ids(*flags):
        return "".join(run["id"] for run in project("runs", *flags, "--json").json["runs"])

    assert [ids(), ids("--flow", "demo/work"), ids("--flow", "flows/main.yaml"), ids("--status", "failed"), ids("--since", "1h"), ids("--since", "1ms")] == ["cba", "ba", "c", "b", "cba", ""]  # fmt: skip


READERS = """
steps:
  big: {uses: demo/big@1.0.0, with: {mb: 4}}
  each: {uses: demo/size@1.0.0, for_each: [1, 2, 3, 4, 5], with: {x: "${{ steps.big.outputs.text }}"}}
  inside: {uses: demo/size@1.0.0, with: {x: {a: "${{ steps.big.outputs.text }}", b: 1}}}
outputs: {n: "${{ steps.each.outputs[0].n }}"}
"""


def test_a_large_result_is_stored_once_however_many_steps_read_it(project):
    run = project.run(project.flow(READERS))
    assert 4 * MB < size(project) < 5 * MB
    assert run.steps["inside"]["inputs"]["x"]["a"] == run.steps["big"]["outputs"]["text"]


def test_a_large_result_leaves_memory_with_its_last_reader(project):
    def chain(length):
        pair = "  b{0}: {{uses: demo/big@1.0.0, needs: [{1}], with: {{mb: 10}}}}\n  s{0}: {{uses: demo/size@1.0.0, with: {{x: '${{{{ steps.b{0}.outputs.text }}}}'}}}}\n"  # fmt: skip
        return project.flow("steps:\n" + "".join(pair.format(n, f"s{n - 1}" if n else "") for n in range(length)))

    assert peak_memory(project, "run", chain(20)) < peak_memory(project, "run", chain(2)) + 60


@pytest.mark.parametrize("items", [10_000, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_long_loop_stays_under_300_mb(project, items):
    project.write("in.json", json.dumps({"xs": ["abc"] * items}))
    flow = project.flow(
        "inputs: {xs: array}\nsteps: {a: {uses: demo/size@1.0.0, for_each: '${{ inputs.xs }}', with: {x: '${{ item }}'}}}"
    )
    assert peak_memory(project, "run", flow, "--inputs", "in.json", "--json") < 300


def test_a_summary_drops_the_steps_data_only_once_the_run_has_succeeded(project):
    project.write("skillpin.yaml", "record: summary")
    paused = project.run(
        project.flow(
            READERS.replace(
                "outputs: {n", work("a", "approve: Sure?") + "outputs: {text: '${{ steps.big.outputs.text }}', n"
            )
        )
    )
    assert paused.steps["big"]["outputs"]["n"] == 4
    done = project.do("answer", paused.id, True)
    assert (len(done.outputs["text"]), {(step["inputs"], step["outputs"]) for step in done.steps.values()}) == (
        4 * MB,
        {(None, None)},
    )


def test_gc_archives_and_drops_old_finished_runs_and_no_others(project):
    project.write("skillpin.yaml", "retention: 1h")
    project("run", project.flow(READERS), "--id", "old")
    project("run", project.flow("steps:\n" + work("a", "approve: Sure?")), "--id", "paused")
    with closing(sqlite3.connect(project.root / ".skillpin/runs.db")) as journal, journal:
        journal.execute("UPDATE runs SET started = started - 7200, ended = ended - 7200")
    project("run", "demo/work", "--id", "new")
    assert project("gc", "--archive", "nowhere/runs.gz", "--json").codes == ["unwritable"]
    assert project("gc", "--archive", "runs.gz", "--json").json["runs"] == 1
    assert ([run["id"] for run in project("runs", "--json").json["runs"]], size(project) < MB) == (
        ["new", "paused"],
        True,
    )
    project.write("skillpin.yaml", "retention: 0s")
    project("gc", "--archive", "runs.gz")
    old, new = map(json.loads, gzip.decompress((project.root / "runs.gz").read_bytes()).splitlines())
    assert (old["id"], len(old["steps"]["big"]["outputs"]["text"]), new["id"]) == ("old", 4 * MB, "new")
    assert project("answer", "paused", "yes").code == 0


def limited(size):
    """For a process that can write no file past that size, as on a full disk."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_a_full_disk_is_an_error_and_never_a_success_and_the_run_can_go_on_later(project):
    project("run", "demo/work", "--id", "earlier")
    failed = project("run", project.flow(READERS), "--id", "r", "--json", **limited(MB))
    assert (failed.code, failed.codes, failed.json["status"]) == (1, ["journal"], "interrupted")
    assert project("runs", "earlier", "--json", **limited(0)).json["status"] == "succeeded"
    assert project("run", "demo/work", "--json", **limited(0)).code == 2
    assert project("resume", "r").out == f"n: {4 * MB}\n"


def test_a_folder_that_cannot_be_written_is_refused_before_anything_runs(project):
    refused = project("run", "demo/work", "--json", env={"SKILLPIN_HOME": f"{os.devnull}/state"})
    assert (refused.code, refused.codes, project.lines()) == (2, ["unwritable"], [])


def test_a_locked_journal_is_named_and_stays_readable(project):
    project("run", "demo/work", "--id", "earlier")
    with closing(sqlite3.connect(project.root / ".skillpin/runs.db", isolation_level=None)) as journal:
        journal.execute("BEGIN IMMEDIATE")
        refused = project("run", "demo/work", "--json")
        assert (refused.code, refused.json["faults"][0]["message"]) == (2, "cannot use the journal: database is locked")
        assert (project("runs", "earlier").code, len(project.lines())) == (0, 1)


@pytest.mark.parametrize(
    "damage", [lambda content: b"not a journal" * 999, lambda content: content[:4096] + b"\xff" * (len(content) - 4096)]
)
def test_a_damaged_journal_is_named_and_left_as_it_is(project, damage):
    project("run", "demo/work")
    path = project.root / ".skillpin/runs.db"
    path.write_bytes(damaged := damage(path.read_bytes()))
    for command in (["run", "demo/work"], ["runs"]):
        outcome = project(*command, "--json")
        assert (outcome.code > 0, outcome.codes, "damaged" in outcome.json["faults"][0]["hint"]) == (
            True,
            ["journal"],
            True,
        )
    assert (path.read_bytes(), len(project.lines())) == (damaged, 1)


def test_runs_are_listed_in_pages_and_by_name_and_status(project):
    add_work(project)
    project.skill("work", "", "def main(): ...", version="2.0.0", folder="work2")
    runs = [
        project.run(pin, **inputs)
        for pin, inputs in [
            ("demo/work@1.0.0", {"fails": 1}),
            ("demo/work@2.0.0", {}),
            ("std/chunk", {"text": "a", "size": 1}),
            ("demo/work@1.0.0", {}),
        ]
    ]
    with skillpin.Project(".") as opened:

        def listed(*arguments, **options):
            return [[run.id for run in runs].index(run.id) for run in opened.runs(*arguments, **options)]

        assert (listed(2), listed(2, before=runs[2].id), listed(before="unknown")) == ([3, 2], [1, 0], [])
        assert (listed(flow="demo/work"), listed(flow="demo/work@2.0.0"), listed(flow="demo")) == ([3, 1, 0], [1], [])
        assert (listed(flow="demo/work", status="failed"), listed(flow="demo/work", status="succeeded")) == (
            [0],
            [3, 1],
        )
        assert opened.run_names() == ["demo/work@1.0.0", "demo/work@2.0.0", "std/chunk@1.0.0"]


def test_one_step_is_read_with_its_logs_and_a_page_of_its_items(project, caplog):
    caplog.set_level("INFO")
    project.skill(
        "say",
        "inputs: {n: integer}",
        "import skillpin\ndef main(ctx: skillpin.Context, n):\n  for i in range(150): ctx.log.info('%s of %s', i, n)\n  1 / n",
    )
    add_flow_skill(
        project, "inner", "steps: {say: {uses: demo/say@1.0.0, with: {n: '${{ inputs.n }}'}}}", "inputs: {n: integer}"
    )
    run = project.run(
        project.flow(
            "steps: {each: {uses: demo/inner@1.0.0, for_each: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], with: {n: '${{ item }}'}, min_success: 0.5}}"
        )
    )
    with skillpin.Project(".") as opened:
        loop = opened.get_step(run.id, "each", status="succeeded", limit=3, offset=7)
        assert (loop["counts"], [item["index"] for item in loop["items"]]) == (
            {"failed": 1, "succeeded": 11},
            [8, 9, 10],
        )
        item, logs = opened.get_step(run.id, "each[0]"), opened.get_step(run.id, "each[0].say")["logs"]
        assert (item["inputs"], item["steps"]["say"]["status"], len(logs), logs[-1]["message"]) == (
            {"n": 0},
            "failed",
            100,
            "149 of 0",
        )
        assert {pin: list(graph) for pin, graph in opened.get_graphs(run.id).items()} == {
            "": ["each"],
            "demo/inner@1.0.0": ["say"],
        }
        assert [
            (each.id, len(each.steps), len(each.steps["each[0].say"]["timeline"])) for each in opened.scan("1h")
        ] == [(run.id, 25, 1)]


def test_the_source_of_a_run_is_the_flow_as_it_was(project):
    text = "steps: {a: {uses: std/template@1.0.0, with: {template: x}}}  # then"
    of_flow, of_pin = project.run(project.flow(text)), project.run("std/template", template="x")
    project.flow("now")
    with skillpin.Project(project.root) as opened:
        assert opened.get_source(of_flow.id) == (project.root / "flows/main.yaml", text)
        assert opened.get_source(of_pin.id) is None
        with pytest.raises(skillpin.CheckError, match="unknown-run"):
            opened.get_source("nothing")
