name: ship
description: Write a shipping label. It knows nothing of complaints, so anyone may ask it for a shipment.
on:
  event: shipment.requested
inputs:
  order: string
  customer: string
  address: string
  sku: string
  quantity: {type: integer, minimum: 1}
steps:
  label:
    uses: std/write_text@1.0.0
    with:
      # An event has one run, and so one label. Nothing in its payload can choose the path.
      path: labels/${{ run.id }}.txt
      text: |
        ${{ inputs.customer }}
        ${{ inputs.address }}
        ${{ inputs.quantity }} x ${{ inputs.sku }}, for order ${{ inputs.order }}
outputs:
  label: ${{ steps.label.outputs.path }}
