name: desk
description: Answer a complaint, and ask for a shipment once a person has approved a replacement.
inputs:
  path: string
  policies: string
steps:
  complaint:
    uses: complaints/handle@1.0.0
    with:
      path: ${{ inputs.path }}
      policies: ${{ inputs.policies }}
  request:
    uses: std/emit@1.0.0
    if: steps.complaint.outputs.remedy.kind == 'replacement'
    with:
      type: shipment.requested
      payload:
        order: ${{ steps.complaint.outputs.order.id }}
        customer: ${{ steps.complaint.outputs.order.customer }}
        address: ${{ steps.complaint.outputs.order.address }}
        sku: ${{ steps.complaint.outputs.remedy.sku }}
        quantity: ${{ steps.complaint.outputs.remedy.quantity }}
outputs:
  letter: ${{ steps.complaint.outputs.letter }}
