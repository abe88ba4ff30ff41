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
  render:
    uses: weekly/render@1.0.0
    with:
      week: ${{ steps.week.outputs.week }}
      commits: ${{ steps.commits.outputs.commits }}
      summaries: ${{ steps.summary.outputs | map(attribute='highlights') }}
      failures: ${{ steps.summary.failures }}
      notes: ${{ steps.commits.outputs.notes }}
outputs:
  markdown: ${{ steps.render.outputs.markdown }}
  commits: ${{ steps.commits.outputs.commits | length }}
  by_author: ${{ steps.render.outputs.by_author }}
  notes: ${{ steps.render.outputs.notes }}
