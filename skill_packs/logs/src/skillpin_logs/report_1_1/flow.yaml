name: report
steps:
  find:
    uses: logs/find@1.0.0
    with:
      path: ${{ inputs.path }}
  count:
    uses: logs/count@1.0.0
    for_each: ${{ steps.find.outputs.files }}
    concurrency: 1  # Counting holds the interpreter's lock, so more at once would only take more memory.
    min_success: 0.000001  # One file is enough.
    with:
      file: ${{ item }}
      pattern: ${{ inputs.pattern }}
  unread:
    uses: logs/unread@1.0.0
    with:
      files: ${{ steps.find.outputs.files }}
      failures: ${{ steps.count.failures }}
  merge:
    uses: logs/merge@1.0.0
    with:
      parts: ${{ steps.count.outputs | map(attribute='counts') | list + [steps.unread.outputs.counts] }}
  render:
    uses: logs/render@1.0.0
    with:
      counts: ${{ steps.merge.outputs.counts }}
      skipped: ${{ steps.find.outputs.skipped }}
  verify:
    uses: logs/verify@1.0.0
    with:
      files: ${{ steps.unread.outputs.read }}
      counts: ${{ steps.merge.outputs.counts }}
outputs:
  markdown: ${{ steps.render.outputs.markdown }}
  lines: ${{ steps.verify.outputs.lines }}
  parsed: ${{ steps.merge.outputs.counts.parsed }}
  errors: ${{ steps.merge.outputs.counts.errors }}
  by_module: ${{ steps.merge.outputs.counts.by_module }}
  unread: ${{ steps.unread.outputs.causes }}
