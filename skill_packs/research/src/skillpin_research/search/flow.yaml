name: search
steps:
  extract:
    uses: research/extract@1.0.0
    fallback: keep  # One bad quote does not cost the good ones beside it.
    with:
      kind: ${{ inputs.kind }}
      text: ${{ inputs.part.text }}
      known: ${{ inputs.earlier.claims | default([]) | map(attribute='quote') }}
  sift:
    uses: research/sift@1.0.0
    with:
      kind: ${{ inputs.kind }}
      part: ${{ inputs.part }}
      claims: ${{ steps.extract.outputs.claims }}
      earlier: ${{ inputs.earlier }}
outputs:
  found: ${{ steps.sift.outputs.found }}
