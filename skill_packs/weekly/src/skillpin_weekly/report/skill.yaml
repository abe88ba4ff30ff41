name: report
version: 1.0.0
description: Report on a week of a git repository's commits.
when: You need to tell others what changed on a branch in one week.
flow: flow.yaml
inputs:
  repo: {type: string, description: The repository's top folder. The branch that is checked out is read.}
  week:
    type: string
    default: null
    description: An ISO week, as 2026-W50, or a day in it, as 2026-12-09. By default the last week that has ended.
  timezone: {type: string, default: UTC, description: "Where the week runs from Monday to Sunday, as Europe/Oslo."}
outputs:
  markdown: string
  commits: {type: integer, minimum: 0}
  by_author: {type: object, additionalProperties: {type: integer}}
  notes: {type: "string[]", description: "What may be missing, and why."}
checks:
  - that: outputs.notes | length == 0
    message: ${{ outputs.notes | join(' ') }}
    severity: warn
examples:
  - name: a week with one commit, and a highlight that is repeated
    with: {repo: kettle, week: 2026-W50}
    mock: &one
      commits:
        outputs:
          commits: [{hash: 0123456789abcdef, author: Firmware, subject: Add a keep-warm mode}]
          batches: [[{id: 1, subject: Add a keep-warm mode}]]
          notes: []
      summary: {outputs: {highlights: [&warm {text: Water stays warm., changes: [1]}, *warm]}}
    outputs:
      markdown: |
        # Week 2026-W50

        **1 commit** by 1 author, from 2026-12-07 00:00+00:00 to 2026-12-13 23:59+00:00.

        ## Highlights

        - Water stays warm. (`0123456789`)

        ## Authors

        - Firmware: 1 commit

        ## Commits

        - `0123456789` Add a keep-warm mode (Firmware)
  - name: the counts do not need the summariser
    with: {repo: kettle, week: 2026-W50}
    mock: {<<: *one, summary: {error: connection}}
    outputs: {commits: 1, by_author: {Firmware: 1}}
  - with: {repo: kettle, week: 12/09/2026}
    error: BAD_WEEK
