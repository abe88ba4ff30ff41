"""The README's install, by real pip and uv from the package index, in new environments outside the checkout."""

import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from uv import find_uv_bin

from kit import CHECKOUT, ENVIRONMENT, Folder, uv

pytestmark = pytest.mark.services

PROGRAM = """
import logging
logging.basicConfig(filename="app.log", level="INFO", format="%(asctime)s [%(levelname)s] %(name)s: %(message)s")
for n in range(3):
    logging.getLogger("web").info("request %s", n)
    try:
        1 / n
    except ZeroDivisionError:
        logging.getLogger("db").exception("query failed")
"""


def call(*command, **options):
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def interpreter(version, scratch):
    """One that is on this machine, or else one from conda-forge or from uv."""
    if sys.version.startswith(f"{version}."):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    candidates = [
        shutil.which(f"python{version}"),
        *CHECKOUT.glob(f".venv-newest/bin/python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
    ]
    for found in filter(None, candidates):
        if subprocess.run([found, "-c", "import ensurepip, sqlite3"], capture_output=True).returncode == 0:
            return found
    if shutil.which("micromamba"):
        call("micromamba", "create", "-qy", "-p", scratch / "python", "-c", "conda-forge", f"python={version}")
        return scratch / "python/bin/python"
    uv("python", "install", version)
    return call(find_uv_bin(), "python", "find", version).strip()


# Each Python and installer has a case under `make test-services`. `make test-long` has pip do all the others.
QUICK = [
    ("folder", "3.11", "pip"),
    ("wheel", "3.14", "uv"),
]
BY_PIP = product(("folder", "wheel", "sdist", "git"), ("3.11", "3.14"), ["pip"])
OTHERS = [pytest.param(*case, marks=pytest.mark.long) for case in BY_PIP if case not in QUICK]


@pytest.mark.parametrize(("form", "version", "installer"), QUICK + OTHERS)
def test_install_and_report_on_a_real_log(tmp_path, form, version, installer):
    source = tmp_path / "source"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".git", ".venv*", ".*_cache", ".skillpin"))
    what = [source, source / "skill_packs/logs"]
    if form == "git":
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All"],
        ):
            call("git", *command, cwd=source)
        what = [f"git+{source.as_uri()}", f"git+{source.as_uri()}#subdirectory=skill_packs/logs"]
    elif form != "folder":
        for folder in what:
            call(sys.executable, "-m", "hatchling", "build", "-t", form, "-d", tmp_path / "dist", cwd=folder)
        what = list((tmp_path / "dist").glob("skillpin*"))
    if installer == "pip":
        call(interpreter(version, tmp_path), "-m", "venv", tmp_path / "venv")
        call(tmp_path / "venv/bin/pip", "install", "-q", "--no-compile", *what)
    else:
        uv("venv", "-p", interpreter(version, tmp_path), tmp_path / "venv")
        uv("pip", "install", "-p", tmp_path / "venv", *what)
    shutil.rmtree(source)

    user = Folder(tmp_path / "user", tmp_path / "venv/bin/python")
    call(user.python, "-c", PROGRAM, cwd=user.root)
    assert "db" in call(tmp_path / "venv/bin/skillpin", "run", "logs/report@1.0.0", "-i", "path=app.log", cwd=user.root)
    outputs = user("run", "logs/report@1.0.0", "-i", "path=app.log", "--json").json["outputs"]
    assert (outputs["errors"], outputs["by_module"], outputs["parsed"]) == (1, {"db": 1}, outputs["lines"])
    assert user("check", "--json").json["faults"] == []
    assert list(tmp_path.glob("venv/lib/*/site-packages/skillpin/py.typed"))
    installed = {path.name for path in tmp_path.glob("venv/lib/*/site-packages/*")}
    assert installed & {"pydantic", "pydantic_ai", "openai", "tiktoken", "llama_index"} == {"pydantic"}
