"""What a user of one release has on disk. `python -m promises.stored NAME`, in `tests`, keeps today's as a fixture."""

import json
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from kit import Environment, Folder, add_flow_skill, add_work, skill_files

FIXTURES = Path(__file__).with_name("stored")
RUNS = ("succeeded", "failed", "paused")
FLOW = """
inputs: {names: "string[]", fails: {default: 0}}
steps:
  long: {uses: text/repeat@1.0.0, with: {text: "é", times: 5000}}
  each: {uses: demo/work@1.0.0, for_each: "${{ inputs.names }}", with: {name: "${{ item }}"}, needs: long}
  inner: {uses: demo/inner@1.0.0, with: {fails: "${{ inputs.fails }}"}, needs: each}
  tell: {uses: std/emit@1.0.0, with: {type: order.placed, payload: {n: 1}}, needs: inner}
  last: {uses: text/repeat@1.0.0, approve: Go on?, with: {text: "${{ steps.long.outputs.text }}", times: "${{ steps.inner.outputs.n }}"}}
outputs:
  length: ${{ steps.last.outputs.text | length }}
  names: ${{ steps.each.outputs | map(attribute='name') }}
"""
INNER = """
steps:
  first: {uses: demo/work@1.0.0, with: {name: first}}
  flaky: {uses: demo/work@1.0.0, with: {name: flaky, fails: "${{ inputs.fails }}"}, needs: first}
  ask: {uses: std/ask@1.0.0, with: {question: How many?, schema: {type: integer}}, needs: flaky}
outputs: {n: "${{ steps.ask.outputs.answer }}"}
"""


def use(project, env):
    """Lock a released pack and a working one, and leave a run of each of `RUNS`, a verdict and an event."""
    contract = "inputs: {text: string, times: integer}\noutputs: {text: string}"
    code = "def main(text: str, times: int) -> str:\n    return text * times"
    env.install(env.release("text", "1.0.0", skill_files("repeat", contract, code)))
    add_work(project)
    add_flow_skill(project, "inner", INNER, "inputs: {fails: integer}\noutputs: {n: integer}")
    flow, names = project.flow(FLOW), 'names=["a", "b"]'

    def command(expected, *arguments):
        outcome = project(*arguments, env={"LOGNAME": "user"})
        assert outcome.code == expected, outcome.err

    command(0, "lock", "--vendor")
    command(1, "run", flow, "--id", "failed", "-i", names, "-i", "fails=1")
    for name in ("paused", "succeeded"):
        command(3, "run", flow, "--id", name, "-i", names)
    command(3, "answer", "succeeded", 2)
    command(0, "answer", "succeeded", "yes")
    command(0, "feedback", "succeeded", "--step", "last", "--tag", "long")


def forget_folder(project):
    """Take the project's path out of its journal, since a fixture holds no path of the machine that made it."""
    with closing(sqlite3.connect(project.root / ".skillpin/runs.db", isolation_level=None)) as journal:
        journal.execute("UPDATE runs SET folder = '.'")
        journal.execute("UPDATE programs SET content = replace(content, ?, '.')", [str(project.root)])
        journal.execute("VACUUM")


def archive(project, fixture, scratch):
    """Zip the project without its packs. No file may name the folder `scratch`."""
    shutil.rmtree(project.root / "skill_packs")
    (project.root / "log").unlink()
    fixture.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(fixture, "x", zipfile.ZIP_DEFLATED) as zipped:
        for path in sorted(path for path in project.root.rglob("*") if path.is_file()):
            assert scratch.encode() not in path.read_bytes(), path
            zipped.write(path, path.relative_to(project.root))


def keep(name):
    with tempfile.TemporaryDirectory() as folder:
        env = Environment(Path(folder, "env"))
        project = Folder(Path(folder, "project").resolve(), env.python)
        use(project, env)
        forget_folder(project)
        project.write("shown.json", json.dumps({each: project("runs", each, "--json").json for each in RUNS}))
        archive(project, FIXTURES / f"{name}.zip", folder)


if __name__ == "__main__":
    keep(sys.argv[1])
