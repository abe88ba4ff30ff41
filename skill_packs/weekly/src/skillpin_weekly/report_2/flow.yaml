name: report
steps:
  week:
    uses: weekly/week@1.0.0
    with:
      week: ${{ inputs.week }}
      timezone: ${{ inputs.timezone }}
      now: ${{ run.started_at }}
  commits:
    uses: weekly/commits@1.0.0
    with:
      repo: ${{ inputs.repo }}
      week: ${{ steps.week.outputs.week }}
  summary:
    uses: weekly/summary@1.0.0
    for_each: ${{ steps.commits.outputs.batches }}
    min_success: 0  # The counts and the list of commits stand without it.
    concurrency: 4
    with:
      changes: ${{ item }}
  tasks:
    uses: weekly/tasks@1.0.0
    if: inputs.tracker is not none
    on_failure: continue  # The commits stand without it too.
    with:
      tracker: ${{ inputs.tracker }}
      week: ${{ steps.week.outputs.week }}
  render:
    uses: weekly/render@2.0.0
    with:
      week: ${{ steps.week.outputs.week }}
      commits: ${{ steps.commits.outputs.commits }}
      summaries: ${{ steps.summary.outputs | map(attribute='highlights') }}
      failures: ${{ steps.summary.failures }}
      notes: ${{ steps.commits.outputs.notes }}
      tasks: ${{ steps.tasks.outputs.tasks | default(none) }}
      tracker_error: ${{ steps.tasks.error }}
outputs:
  chart: ${{ steps.render.outputs.chart }}
  tasks: ${{ steps.tasks.outputs.tasks }}
  markdown: ${{ steps.render.outputs.markdown }}
  commits: ${{ steps.commits.outputs.commits | length }}
  by_author: ${{ steps.render.outputs.by_author }}
  notes: ${{ steps.render.outputs.notes }}
