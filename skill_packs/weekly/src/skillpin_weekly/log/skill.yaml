name: log
version: 1.0.0
description: The log of a repository, newest first, as mcp-server-git writes it.
mcp: {server: git, tool: git_log}
effects: reads
inputs:
  repo_path: string
  max_count: {type: integer, minimum: 1}
  end_timestamp: {type: string, description: The latest committer's date to show.}
outputs:
  text: string
