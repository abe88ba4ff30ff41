"""Runs the examples of each page, top to bottom, in a new project and a new environment.

A block with `title="path"` is a file to write. A `console` block is commands, each followed by what it prints, where
`...` stands for anything. A `python` block is run, and a `yaml` block is read. A `dev` block is what
`skillpin dev` goes on to print.
"""

import re
import shlex
import subprocess
from functools import partial

import pytest

import skillpin
from kit import CHECKOUT, ENVIRONMENT, finish, wait_for

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def pattern(expected):
    return re.compile(".*?".join(map(re.escape, expected.strip().split("..."))), re.DOTALL)


def watch(project, expected):
    wait_for(lambda: pattern(expected).search(project.read(".screen")))


def stop(process):
    process.terminate()
    finish(process)


def shell(command, project, env):
    """What the command prints, on either stream."""
    tools = env.folder / "venv/bin"
    for tool in ("pip", "skillpin", "pytest"):
        (tools / tool).write_text(f'#!/bin/sh\nexec "{env.python}" -P -m {tool} "$@"\n')
        (tools / tool).chmod(0o755)
    # pip reads this variable inverted: 0 turns build isolation off, so that nothing is downloaded.
    offline = {
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_ROOT_USER_ACTION": "ignore",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    variables = {**ENVIRONMENT, **offline, "PATH": f"{tools}:{ENVIRONMENT['PATH']}"}
    options = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "timeout": 120,
    }
    return subprocess.run(command, shell=True, cwd=project.root, env=variables, **options).stdout


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(console|python|yaml)", page.read_text())],
    ids=lambda page: page.name,
)
def test_examples(page, project, env, request):
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            project.write(title, text)
        elif language == "yaml":
            assert skillpin.load_yaml(text.encode(), page.name)
        elif language == "python":
            project.write(".example.py", text)
            assert shell("python .example.py >/dev/null && echo done", project, env) == "done\n"
        elif language == "dev":
            watch(project, text)
        elif language == "console":
            for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, expected = session.partition("\n")
                if command.startswith("skillpin dev"):  # It stays open, as in a second terminal.
                    with (project.root / ".screen").open("w") as screen:
                        request.addfinalizer(
                            partial(stop, project.start(*shlex.split(command)[1:], stdout=screen, stderr=screen))
                        )
                    watch(project, expected)
                    continue
                printed = shell(command, project, env).strip()
                assert pattern(expected).fullmatch(printed), f"$ {command}\n{printed}"


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
