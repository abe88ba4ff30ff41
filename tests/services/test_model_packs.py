"""`research` and `weekly` from their wheels, as their READMEs say, against a real model.

It is weak, so a run may end in a declared error or without a summary. What does reach a result must be founded.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kit import CHECKOUT, ENVIRONMENT, build_wheel, serving, short_replies

pytestmark = pytest.mark.services


def install(env, project, name):
    """Gives the README. The libraries that it installs are borrowed from the environment of the tests."""
    pack = CHECKOUT / "skill_packs" / name
    env.install(build_wheel(pack, env.wheels))
    shutil.copytree(pack / "samples", project.root / "skill_packs" / name / "samples")
    return (pack / "README.md").read_text(encoding="utf-8")


def run_last_commands(project, readme):
    """The README's last block, less any `pip install`. Gives the JSON of its final command."""
    commands = re.sub(r"pip install.*\n", "", re.findall(r"```sh\n(.*?)\n```", readme, re.DOTALL)[-1])
    script = f'skillpin() {{ "{project.python}" -P -m skillpin "$@" --json; }}\n{commands}'
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-ec", script], env={**ENVIRONMENT, "PATH": path}, capture_output=True, timeout=900)
    print(done.stdout.decode(), done.stderr.decode())
    return json.loads(done.stdout)


@pytest.mark.long
def test_research_gives_a_founded_brief_or_says_that_it_has_none(env, project, local_model):
    readme = install(env, project, "research")
    project.write("skillpin.yaml", short_replies(local_model))
    # One report is enough, since each costs up to six slow replies.
    (project.root / "skill_packs/research/samples/reports/example-securities.md").unlink()
    run = run_last_commands(project, readme)
    assert 'model "default"' not in str([run["warnings"], run["error"]]), "the model was not reached"
    if run["error"]:
        assert run["error"]["code"] == "NO_FINDINGS"
    else:
        assert run["outputs"]["findings"]
        for finding in run["outputs"]["findings"]:
            report = project.read(f"skill_packs/research/samples/reports/{finding['source']}")
            assert finding["quote"] in " ".join(report.split())


def test_weekly_counts_the_sample_whatever_the_model_says(env, project, local_model):
    readme = install(env, project, "weekly")
    (env.folder / "venv/bin/mcp-server-git").symlink_to(Path(sys.executable).with_name("mcp-server-git"))
    project.write("summariser/skillpin.yaml", local_model)
    settings = re.search(r'title="skillpin.yaml"\n(.*?)```', readme, re.DOTALL)[1]
    subprocess.run("\n".join(re.findall(r"^\$ (git .*kettle.*)", readme, re.MULTILINE)), shell=True, check=True)
    with serving(project, "--project", "summariser", "--expose", "weekly/summarise") as server:
        project.write("skillpin.yaml", settings.replace("http://127.0.0.1:8001", server.url))
        outcome = project("run", "weekly/report@2.0.0", "-i", "repo=kettle", "-i", "week=2026-W50", "--json")
    assert outcome.json["error"] is None
    outputs = outcome.json["outputs"]
    assert outputs["by_author"] == {"Madeup Kettles Firmware": 2, "Madeup Kettles Support": 1}
    rejected = [
        [f"No highlights for 3 commits: the summariser failed ({code})."] for code in ("check-failed", "bad-output")
    ]
    assert outputs["notes"] in ([[]] if "## Highlights" in outputs["markdown"] else rejected)
