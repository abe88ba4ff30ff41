name: digest
# Each loop tolerates any number of failures. The step after it names them, and fails if nothing is left.
x-search: &search
  uses: research/search@1.0.0
  for_each: ${{ steps.parts.outputs.parts }}
  min_success: 0
  concurrency: 4
  repeat: {until: outputs.found.done, max: 10}
  fallback: keep  # A round that fails does not lose the rounds before it.
steps:
  read:
    uses: research/read_file@1.0.0
    for_each: ${{ inputs.reports }}
    min_success: 0
    with:
      report: ${{ item }}
      size: ${{ inputs.part_size }}
  parts:
    uses: research/parts@1.0.0
    with:
      reports: ${{ steps.read.outputs }}
      failures: ${{ steps.read.failures }}
      gaps: ${{ inputs.gaps }}
  figures:
    <<: *search
    with: {kind: figures, part: "${{ item }}", earlier: "${{ previous.found }}"}
  risks:
    <<: *search
    with: {kind: risks, part: "${{ item }}", earlier: "${{ previous.found }}"}
  opinions:
    <<: *search
    with: {kind: opinions, part: "${{ item }}", earlier: "${{ previous.found }}"}
  gather:
    uses: research/gather@1.0.0
    with:
      found: ${{ (steps.figures.outputs + steps.risks.outputs + steps.opinions.outputs) | map(attribute='found') }}
      failures:
        figures: ${{ steps.figures.failures }}
        risks: ${{ steps.risks.failures }}
        opinions: ${{ steps.opinions.failures }}
      gaps: ${{ steps.parts.outputs.gaps }}
      size: ${{ inputs.part_size }}
  write:
    uses: research/write@1.0.0
    for_each: ${{ steps.gather.outputs.batches }}
    min_success: 0
    concurrency: 4
    with:
      findings: ${{ item }}
  render:
    uses: research/render@1.1.0
    with:
      subject: ${{ inputs.subject }}
      findings: ${{ steps.gather.outputs.findings }}
      summaries: ${{ steps.write.outputs | map(attribute='points') }}
      failures: ${{ steps.write.failures }}
      sources: ${{ steps.parts.outputs.parts | map(attribute='source') | list }}
      gaps: ${{ steps.gather.outputs.gaps }}
outputs:
  markdown: ${{ steps.render.outputs.markdown }}
  findings: ${{ steps.gather.outputs.findings }}
  gaps: ${{ steps.render.outputs.gaps }}
