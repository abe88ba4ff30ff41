name: report
version: 1.0.0
description: Report sales by week and by region, exact to the cent.
when: You have a CSV with the date, region and amount of each sale.
python: report.py:report
effects: reads
inputs:
  path: {type: string, description: "A CSV file with the columns date, region and amount."}
  date_order: {type: string, enum: [dmy, mdy, ymd], default: null, description: "How to read 03/04/2026, if the file does not show it."}
  decimal: {type: string, enum: [point, comma], default: null, description: "The decimal mark, if the file does not show it."}
  currency: {type: string, default: null, description: "The currency to report, such as EUR. Rows in any other are rejected."}
  encoding: {type: string, default: null, description: "The file's code page, such as cp1251 or gbk, if it is not Unicode or Western."}
  columns: {type: Columns, default: null, description: "The headers of the date, region and amount, if they are not clear."}
outputs:
  markdown: string
  total: number
  by_region: Regions
  rejected: Rejected[]
  rows: {type: integer, minimum: 0, description: "Rows below the header, but for empty ones and totals."}
  accepted: {type: integer, minimum: 0, description: The rows that the totals count.}
checks:
  - that: outputs.accepted + (outputs.rejected | length) == outputs.rows
    message: Of ${{ outputs.rows }} rows, ${{ outputs.accepted }} were accepted and ${{ outputs.rejected | length }} rejected.
  - uses: sales/verify@1.0.0
    with:
      path: ${{ inputs.path }}
      decimal: ${{ inputs.decimal }}
      encoding: ${{ inputs.encoding }}
      columns: ${{ inputs.columns }}
      rows: ${{ outputs.rows }}
      rejected: ${{ outputs.rejected | map(attribute='line') }}
      total: ${{ outputs.total }}
      by_region: ${{ outputs.by_region }}
  - that: outputs.rejected | length == 0
    message: The totals leave out ${{ outputs.rejected | length }} of ${{ outputs.rows }} rows. See `rejected`.
    severity: warn
examples:
  - with: {path: no such file.csv}
    error: NOT_FOUND
