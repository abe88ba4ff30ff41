name: report
version: 2.0.0
description: Report on a week of a git repository's commits and of its GitHub issues, with a chart.
when: You need to tell others what changed on a branch in one week.
flow: flow.yaml
inputs:
  repo: {type: string, description: The repository's top folder. The branch that is checked out is read.}
  week:
    type: string
    default: null
    description: An ISO week, as 2026-W50, or a day in it, as 2026-12-09. By default the last week that has ended.
  timezone: {type: string, default: UTC, description: "Where the week runs from Monday to Sunday, as Europe/Oslo."}
  tracker:
    type: string
    pattern: '^[\w.-]+/[\w.-]+$'
    default: null
    description: The repository on GitHub whose issues are the tasks, as owner/name.
outputs:
  markdown: string
  chart: {type: file, description: "The commits by author and the tasks, as an SVG picture."}
  tasks: {anyOf: [Tasks, {type: "null"}], description: Null if no tracker was read.}
  commits: {type: integer, minimum: 0}
  by_author: {type: object, additionalProperties: {type: integer}}
  notes: {type: "string[]", description: "What may be missing, and why."}
checks:
  - that: outputs.notes | length == 0
    message: ${{ outputs.notes | join(' ') }}
    severity: warn
examples:
  - name: the commits do not need the tracker
    with: {repo: kettle, week: 2026-W50, tracker: madeup/kettle}
    mock:
      commits: {outputs: {commits: [], batches: [], notes: []}}
      summary: {error: connection}
      tasks: {error: connection}
    outputs: {commits: 0, tasks: null, chart: {name: 2026-W50.svg}}
