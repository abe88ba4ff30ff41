"""Runs the examples of each page, top to bottom, in a new project and a new environment.

A block with `title="path"` is a file to write. A `console` block is commands, each followed by what it prints, where
`...` stands for anything. A `python` block is run, and a `yaml` block is read. A `dev` block is what
`skillpin dev` goes on to print.

As in a shell, `export` holds for the commands that follow, `&` leaves a command running, and `kill %1; wait` stops it.
A free port stands in for 8000.
"""

import re
import shlex
import socket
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
    wait_for(lambda: pattern(expected).search(project.read(".screen")), 90)


def stop(process):
    process.terminate()
    finish(process)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def shell_options(project, env):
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
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    return {"shell": True, "cwd": project.root, "env": variables, "text": True, **streams}


def shell(command, project, env):
    """What the command prints, on either stream."""
    return subprocess.run(command, stdout=subprocess.PIPE, timeout=120, **shell_options(project, env)).stdout


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(console|python|yaml)", page.read_text())],
    ids=lambda page: page.name,
)
def test_examples(page, project, env, request):
    exports, jobs, port = "", [], str(free_port())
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
                command, _, expected = re.sub(r"(?<=--http |\.0\.0\.1:)8000", port, session).partition("\n")
                if command.startswith("export "):
                    exports += f"{command}\n"
                    continue
                if command.endswith(" &"):
                    with (project.root / ".screen").open("w") as screen:
                        job = f"{exports}exec {command.removesuffix('&')}"
                        jobs.append(subprocess.Popen(job, stdout=screen, **shell_options(project, env)))
                    request.addfinalizer(partial(stop, jobs[-1]))
                    watch(project, expected)
                    continue
                if command == "kill %1; wait":
                    stop(jobs.pop())
                    continue
                if command.startswith("skillpin dev"):  # It stays open, as in a second terminal.
                    with (project.root / ".screen").open("w") as screen:
                        request.addfinalizer(
                            partial(stop, project.start(*shlex.split(command)[1:], stdout=screen, stderr=screen))
                        )
                    watch(project, expected)
                    continue
                printed = shell(exports + command, project, env).strip()
                assert pattern(expected).fullmatch(printed), f"$ {command}\n{printed}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"\]\(.*?\)|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_to_sections_lead_to_a_heading():
    pages = [*PAGES, *CHECKOUT.glob("skill_packs/*/README.md"), *CHECKOUT.glob("examples/*/README.md")]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\(([\w./-]*)#(.+?)\)", page.read_text())]
    assert links
    targets = {(page, file): page.parent / (file or page.name) for page, file, _ in links}
    known = {target: anchors(target) for target in set(targets.values())}
    assert [(page.name, file, name) for page, file, name in links if name not in known[targets[page, file]]] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
