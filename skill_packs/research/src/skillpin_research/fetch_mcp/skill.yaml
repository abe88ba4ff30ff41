name: fetch_mcp
version: 1.0.0
description: Fetch one report.
mcp: {server: reports, tool: get_report, read_only: true, content: {files: files}}
inputs:
  id: string
outputs:
  text: {type: string, default: ""}
  files: {type: array, items: file, optional: true}
