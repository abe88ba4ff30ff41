"""A flow over the real mcp-server-git and mcp-server-time, in an environment of their own."""

import subprocess
import sys

import pytest

from kit import uv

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
