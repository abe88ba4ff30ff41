"""Real MCP servers: mcp-server-git, mcp-server-time and server-everything, each installed apart."""

import shutil
import subprocess
import sys

import pytest

import skillpin
from kit import ENVIRONMENT, uv
from mcpkit import imported, run

pytestmark = pytest.mark.services

FLOW = """
inputs: {repo: string}
steps:
  time:
    uses: clock/convert@1.0.0
    with: {source_timezone: UTC, time: "12:00", target_timezone: Asia/Tokyo}
  note:
    uses: std/write_text@1.0.0
    with: {path: "${{ inputs.repo }}/note.txt", text: "${{ steps.time.outputs.there }}"}
  add:
    uses: git/git_add@1.0.0
    needs: note
    with: {repo_path: "${{ inputs.repo }}", files: [note.txt]}
  commit:
    uses: git/git_commit@1.0.0
    needs: add
    with: {repo_path: "${{ inputs.repo }}", message: "Tokyo is at ${{ steps.time.outputs.difference }}"}
  log:
    uses: git/git_log@1.0.0
    needs: commit
    with: {repo_path: "${{ inputs.repo }}"}
outputs:
  log: ${{ steps.log.outputs.text }}
"""
CONVERT = """
name: convert
version: 1.0.0
mcp: {server: time, tool: convert_time}
inputs: {source_timezone: string, time: string, target_timezone: string}
outputs: {there: {type: string, format: date-time}, difference: string}
result:
  there: ${{ response.target.datetime }}
  difference: ${{ response.time_difference }}
"""


def test_a_flow_commits_with_the_git_server_what_the_time_server_said(project, tmp_path):
    servers, repo = tmp_path / "servers", tmp_path / "repo"
    uv("venv", "-p", sys.executable, servers)
    uv("pip", "install", "-p", servers, "mcp-server-git", "mcp-server-time")
    subprocess.run(["git", "init", "-q", repo], check=True)
    project.write(
        "skillpin.yaml",
        f"""
        mcp:
          git:
            command: [{servers}/bin/mcp-server-git]
            env: {{GIT_AUTHOR_NAME: Test, GIT_AUTHOR_EMAIL: test@example.org, GIT_COMMITTER_NAME: Test, GIT_COMMITTER_EMAIL: test@example.org}}
          time: {{command: [{servers}/bin/mcp-server-time, --local-timezone, UTC], timeout: 30s}}
        """,
    )
    for name in ("git", "time"):
        outcome = project("import", "mcp", name)
        assert (outcome.code, outcome.err) == (0, "")
    project.write("skill_packs/clock/pack.yaml", "name: clock\nversion: 1.0.0\n")
    project.write("skill_packs/clock/convert/skill.yaml", CONVERT)
    flow = project.flow(FLOW)
    assert project("check", "--json").json["faults"] == []

    outcome = project("run", flow, "-i", f"repo={repo}")
    assert (outcome.code, outcome.err) == (0, "")
    assert "Tokyo is at +9.0h" in outcome.out
    assert subprocess.check_output(["git", "-C", repo, "show", "HEAD:note.txt"], text=True).endswith("T21:00:00+09:00")
    error = project.run("time/get_current_time", timezone="Nowhere/Land").error
    assert (error["code"], "Nowhere/Land" in error["message"]) == ("tool-error", True)


def test_nothing_that_the_everything_server_gives_is_lost(project, tmp_path):
    package = "@modelcontextprotocol/server-everything"
    path = f"{ENVIRONMENT['PATH']}:{tmp_path / 'conda/bin'}"
    if not shutil.which("npm"):
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", tmp_path / "conda", "-c", "conda-forge", "nodejs=22"], check=True
        )
    install = [
        "npm",
        "install",
        "--prefix",
        tmp_path,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        f"{package}@2026.8.31",
    ]
    subprocess.run(install, env={**ENVIRONMENT, "PATH": path}, check=True)
    imported(
        project, command=[shutil.which("node", path=path), f"{tmp_path}/node_modules/{package}/dist/index.js", "stdio"]
    )

    with skillpin.Project() as opened:
        assert opened.check() == []
        runs = [
            run(opened, "t/get-tiny-image"),
            run(opened, "t/get-resource-links", count=2),
            run(opened, "t/get-resource-reference", resourceType="Blob"),
            run(opened, "t/get-structured-content", location="Chicago"),
        ]
        assert [each.warnings for each in runs] == [[]] * 4
        image, links, blob, weather = (each.outputs for each in runs)
        assert opened.files.get(image["files"][0]).read_bytes().startswith(b"\x89PNG")
        assert image["files"][0]["name"] == "get-tiny-image.png"
        assert [link["uri"].startswith("demo://") for link in links["links"]] == [True, True]
        assert b"Resource 1" in opened.files.get(blob["files"][0]).read_bytes()
        assert set(weather) == {"temperature", "conditions", "humidity"}
