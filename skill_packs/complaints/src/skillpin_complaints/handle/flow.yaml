name: handle
steps:
  read:
    uses: complaints/read@1.0.0
    with:
      path: ${{ inputs.path }}
  report:
    uses: complaints/report@1.0.0
    with:
      text: ${{ steps.read.outputs.text }}
  investigate:
    uses: complaints/investigate@1.1.0
    with:
      cards: ${{ steps.report.outputs.cards }}
      policies: ${{ inputs.policies }}
      # Not the email's own date, which its sender chooses.
      as_of: ${{ inputs.as_of | default(run.started_at | split('T') | first) }}
  resolve:
    uses: complaints/resolve@1.1.0
    with:
      cards: ${{ steps.report.outputs.cards }}
      case: ${{ steps.investigate.outputs.case }}
    checks:
      - uses: complaints/audit@1.0.0
        with:
          body: ${{ outputs.body }}
          remedy: ${{ outputs.remedy }}
          case: ${{ steps.investigate.outputs.case }}
      - uses: complaints/drift@1.0.0
        with:
          body: ${{ outputs.body }}
          cards: ${{ steps.report.outputs.cards }}
    retry: {attempts: 2, backoff: 0, on: [check-failed, bad-output, model-error]}
  compose:
    uses: complaints/compose@1.1.0
    with:
      body: ${{ steps.resolve.outputs.body }}
      remedy: ${{ steps.resolve.outputs.remedy }}
      case: ${{ steps.investigate.outputs.case }}
  release:
    uses: std/write_text@1.0.0
    # What comes from the email is shown as JSON, so that it cannot pass for a part of the question.
    approve: |-
      Release this letter?
      The email's sender: ${{ steps.read.outputs.sender | tojson }}
      It reports: ${{ steps.report.outputs.cards }}
      Attachments, not read: ${{ steps.read.outputs.attachments }}

      ${{ steps.compose.outputs.letter }}
    with:
      path: ${{ inputs.outbox }}/${{ steps.compose.outputs.name }}
      text: ${{ steps.compose.outputs.letter }}
outputs:
  letter: ${{ steps.compose.outputs.letter }}
  file: ${{ steps.release.outputs.path }}
  remedy: ${{ steps.resolve.outputs.remedy }}
  order: ${{ steps.investigate.outputs.case.order }}
  cards: ${{ steps.report.outputs.cards }}
  evidence: ${{ steps.investigate.outputs.case.evidence }}
