name: list_mcp
version: 1.0.0
description: List the reports on the companies that match a name or a ticker.
mcp: {server: reports, tool: list_reports, read_only: true}
inputs:
  company: string
outputs:
  reports: Listed[]
