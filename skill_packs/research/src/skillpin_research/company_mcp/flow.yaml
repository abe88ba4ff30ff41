name: company_mcp
steps:
  list:
    uses: research/list_mcp@1.0.0
    with:
      company: ${{ inputs.company | trim }}
  choose:
    uses: research/choose@1.0.0
    with:
      company: ${{ inputs.company }}
      reports: ${{ steps.list.outputs.reports }}
      limit: ${{ inputs.limit }}
  fetch:
    uses: research/fetch_mcp@1.0.0
    for_each: ${{ steps.choose.outputs.reports }}
    min_success: 0  # The next step names those that fail.
    concurrency: 4
    with:
      id: ${{ item.id }}
  collect:
    uses: research/collect@1.0.0
    with:
      reports: ${{ steps.choose.outputs.reports }}
      replies: ${{ steps.fetch.outputs }}
      failures: ${{ steps.fetch.failures }}
  digest:
    uses: research/digest@1.0.0
    with:
      reports: ${{ steps.collect.outputs.files }}
      subject: ${{ steps.choose.outputs.company }} (${{ steps.choose.outputs.ticker }})
      gaps: ${{ steps.choose.outputs.gaps + steps.collect.outputs.gaps }}
      part_size: ${{ inputs.part_size }}
outputs:
  company: ${{ steps.choose.outputs.company }}
  ticker: ${{ steps.choose.outputs.ticker }}
  markdown: ${{ steps.digest.outputs.markdown }}
  findings: ${{ steps.digest.outputs.findings }}
  gaps: ${{ steps.digest.outputs.gaps }}
