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
    with:
      file: ${{ item }}
      pattern: ${{ inputs.pattern }}
  merge:
    uses: logs/merge@1.0.0
    with:
      parts: ${{ steps.count.outputs | map(attribute='counts') }}
  render:
    uses: logs/render@1.0.0
    with:
      counts: ${{ steps.merge.outputs.counts }}
      skipped: ${{ steps.find.outputs.skipped }}
  verify:
    uses: logs/verify@1.0.0
    with:
      files: ${{ steps.find.outputs.files }}
      counts: ${{ steps.merge.outputs.counts }}
outputs:
  markdown: ${{ steps.render.outputs.markdown }}
  lines: ${{ steps.verify.outputs.lines }}
  parsed: ${{ steps.merge.outputs.counts.parsed }}
  errors: ${{ steps.merge.outputs.counts.errors }}
  by_module: ${{ steps.merge.outputs.counts.by_module }}
