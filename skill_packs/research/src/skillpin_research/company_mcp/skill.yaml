name: company_mcp
version: 1.0.0
description: Write one brief on a company, from the analyst reports that the MCP server `reports` has on it.
when: You have a company's name or ticker, and need the figures, risks and opinions of its analysts.
flow: flow.yaml
inputs:
  company: {type: string, pattern: '\S', description: Its name or its ticker.}
  limit: {type: integer, minimum: 1, default: 10, description: "The most reports to read, in the source's order."}
  part_size:
    type: integer
    minimum: 200
    default: 4000
    description: The most characters of a report that the model reads at once.
outputs:
  company: {type: string, description: Its name at the source.}
  ticker: string
  markdown: string
  findings: Finding[]
  gaps: {type: "string[]", description: "What the brief leaves out, and why. Empty if it is whole."}
