"""Writes real projects, packs and wheels, and runs the real command on them."""

import asyncio
import json
import os
import re
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from uv import find_uv_bin

import skillpin

CHECKOUT = Path(__file__).parents[1]
# PYTHONDONTWRITEBYTECODE would hide faults of stale bytecode.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "VIRTUAL_ENV", "FORCE_COLOR")
    and name not in ("SKILLPIN_HOME", "SKILLPIN_STORE")
}


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [fault["code"] for fault in self.json["faults"]]


class Folder:
    """A project. `python` is the interpreter whose skillpin runs its commands."""

    starter = None  # The `warm.Starter`, during a test that has no mark `cold`.

    def __init__(self, root, python=sys.executable):
        self.root = Path(root)
        self.python = python
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(content).lstrip("\n").encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def lines(self, name="log"):
        return self.read(name).splitlines() if (self.root / name).exists() else []

    def skill(self, name, contract, code, *, pack="demo", version="1.0.0", folder=None):
        """A skill of a working pack, implemented by the function `main` in `code`."""
        if not (self.root / f"skill_packs/{pack}/pack.yaml").exists():
            self.write(f"skill_packs/{pack}/pack.yaml", f"name: {pack}\nversion: 1.0.0\n")
        for file, content in skill_files(name, contract, code, version, folder).items():
            self.write(f"skill_packs/{pack}/{file}", content)

    def flow(self, text, name="main"):
        self.write(f"flows/{name}.yaml", text)
        return f"flows/{name}.yaml"

    def start(self, *arguments, **options):
        """The command's process."""
        return self.start_python("-m", "skillpin", *arguments, **options)

    def start_python(self, *arguments, env=None, **options):
        """The process of `-m MODULE` or `-c CODE`. Unless the test has the mark `cold`, it may be a `warm.Fork`."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**streams, "cwd": self.root, "env": {**ENVIRONMENT, **(env or {})}, **options}
        words = [str(argument) for argument in arguments]
        fork = self.starter.start(self.python, words, **options) if self.starter else None
        return fork or subprocess.Popen([self.python, "-P", *words], encoding="utf-8", **options)

    def __call__(self, *arguments, stdin=None, **options):
        if stdin is not None:
            options["stdin"] = subprocess.PIPE
        return finish(self.start(*arguments, **options), stdin)

    def run(self, target, **inputs):
        """Through the Python API. Returns all that the journal has of the run, whether it succeeded or not."""
        return self.do("run", target, inputs)

    def do(self, method, *arguments, **options):
        """As `run`, for any method of `Project` that gives a run."""
        with skillpin.Project(self.root) as project:
            return project.get_run(ended(getattr(project, method)(*arguments, **options)).id)

    def check(self, *paths):
        with skillpin.Project(self.root) as project:
            return project.check(*paths)

    def faults(self):
        return [(fault.code, fault.message) for fault in self.check()]


def ended(running):
    """The run that a call of `Project` gives, whether it succeeded or not."""
    try:
        return asyncio.run(running)
    except skillpin.RunError as error:
        return error.run


def open_with_pack(root, pack, settings=""):
    """A project with one of this repository's packs. Tests share it, so that each costs a run and no start-up."""
    packs = json.dumps([str(CHECKOUT / "skill_packs" / pack), "skill_packs"])
    (Path(root) / "skill_packs").mkdir(exist_ok=True)
    Folder(root).write("skillpin.yaml", f"{settings}packs: {packs}\ndurability: normal\n")
    return skillpin.Project(root)


def finish(process, stdin=None, seconds=120):
    try:
        out, err = process.communicate(stdin, timeout=seconds)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)


def wait_for(condition, seconds=30, pause=0.005):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return value


def skill_files(name, contract, code, version="1.0.0", folder=None):
    head = f"name: {name}\nversion: {version}\npython: code.py:main\n"
    return {f"{folder or name}/skill.yaml": head + dedent(contract).lstrip("\n"), f"{folder or name}/code.py": code}


def uv(*arguments, **options):
    done = subprocess.run(
        [find_uv_bin(), "-q", *map(str, arguments)], env=ENVIRONMENT, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr


def distribution(folder, name, version, files, entry_points="", dependencies=()):
    """The source of a distribution whose one package holds `files`."""
    source, package = Folder(folder), name.replace("-", "_")
    source.write(
        "pyproject.toml",
        f"[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
        f"[project]\nname = '{name}'\nversion = '{version}'\ndependencies = {list(dependencies)}\n{entry_points}",
    )
    for file, content in {"__init__.py": "", **files}.items():
        source.write(f"src/{package}/{file}", content)
    return source.root


def pack_distribution(folder, pack, version, files, dependencies=()):
    """The source of the distribution `acme-<pack>`, whose package is `acme_<pack>`."""
    files = {"pack.yaml": f"name: {pack}\nversion: {version}\n", **files}
    point = f"[project.entry-points.'skillpin.packs']\n{pack} = 'acme_{pack}'\n"
    return distribution(folder, f"acme-{pack}", version, files, point, dependencies)


def build_wheel(source, into):
    from hatchling.builders.wheel import WheelBuilder

    return Path(next(WheelBuilder(str(source)).build(directory=str(into), versions=["standard"])))


class Environment:
    """A real virtual environment. It borrows skillpin and its libraries from the one that runs the tests."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.python = str(self.folder / "venv/bin/python")
        self.wheels = self.folder / "wheels"
        uv("venv", "-p", sys.executable, self.folder / "venv")
        self.site = next(self.folder.glob("venv/lib/*/site-packages"))
        (self.site / "borrowed.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")

    def release(self, pack, version, files, dependencies=()):
        """Build a wheel of a pack."""
        return build_wheel(
            pack_distribution(self.folder / f"{pack}-{version}", pack, version, files, dependencies), self.wheels
        )

    def install(self, *what):
        uv(
            "pip",
            "install",
            "-p",
            self.python,
            "--no-deps",
            "--no-index",
            "--no-build-isolation",
            "--link-mode=copy",
            "--reinstall",
            *what,
        )
        # uv leaves these, and Python takes one for current if the new file has the same size and second.
        for bytecode in self.site.rglob("*.pyc"):
            bytecode.unlink()

    def install_plugin(self, name, code):
        point = f"[project.entry-points.'skillpin.plugins']\n{name} = 'acme_{name}'\n"
        self.install(
            build_wheel(
                distribution(self.folder / name, f"acme-{name}", "1.0.0", {"__init__.py": code}, point), self.wheels
            )
        )

    def uninstall(self, name):
        uv("pip", "uninstall", "-p", self.python, name)


WORK = """
import asyncio, os, skillpin
async def main(ctx: skillpin.Context, name="", fails=0, gate=""):
    with open("log", "a") as log:
        print(name, file=log)
    while gate and not os.path.exists(gate):
        await asyncio.sleep(0.005)
    if ctx.attempt <= fails:
        raise skillpin.SkillError(f"{name} is down", "DOWN", {"attempt": ctx.attempt})
    return {"name": name, "attempt": ctx.attempt, "key": ctx.idempotency_key, "feedback": ctx.feedback}
"""


def add_work(project, more="", name="work"):
    """A skill that logs its `name`, waits for the file `gate`, and `fails` its first so many attempts."""
    contract = "inputs: {name: {default: ''}, fails: {default: 0}, gate: {default: ''}}\n"
    project.skill(name, contract + "outputs: {name: {}, attempt: integer, key: string, feedback: {}}\n" + more, WORK)


def add_flow_skill(project, name, flow, contract=""):
    project.write(f"skill_packs/demo/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\nflow: flow.yaml\n{contract}")
    project.write(f"skill_packs/demo/{name}/flow.yaml", flow)


def work(name, more="", **inputs):
    """A line of a flow's `steps` that uses that skill."""
    return f"  {name}: {{uses: demo/work@1.0.0, with: {json.dumps({'name': name, **inputs})}, {more}}}\n"


def statuses(run):
    return {name: step["status"] for name, step in run.steps.items()}


@contextmanager
def serving(project, *arguments, **options):
    """`skillpin serve --http` on a free port. Gives its process, with its `url` and the path of its `log`."""
    log = project.root / f".serve-{time.monotonic_ns()}.log"
    with log.open("w") as file:
        process = project.start("serve", "--http", 0, *arguments, stdout=file, stderr=file, **options)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"http://[^ ,]+", log.read_text())

    try:
        process.url, process.log = wait_for(address, 90)[0], log
        yield process
    finally:
        process.terminate()
        finish(process)


def skill_md(name, body="Do it."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n\n{body}\n"


def short_replies(models, tokens=100):
    """The `models` section with shorter replies. A weak model repeats itself up to the limit, which takes the time."""
    return re.sub(r"max_tokens: \d+", f"max_tokens: {tokens}", models)
