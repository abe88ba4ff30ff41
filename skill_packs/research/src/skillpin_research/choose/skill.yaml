name: choose
version: 1.0.0
description: Keep the reports on the one company that a name or a ticker means.
python: choose.py:choose
effects: none
inputs:
  company: string
  reports: Listed[]
  limit: {type: integer, minimum: 1}
outputs:
  company: string
  ticker: string
  reports: Listed[]
  gaps: string[]
examples:
  - name: a ticker outranks a name that contains it
    with:
      company: " mktl "
      limit: 10
      reports: &reports
        - {id: a, name: a.md, company: Madeup MKTL Holdings, ticker: MHLD}
        - {id: b, name: b.md, company: Madeup Kettles, ticker: MKTL}
    outputs: {company: Madeup Kettles, reports: [{id: b}]}
  - with: {company: Madeup, limit: 10, reports: *reports}
    error: SEVERAL_COMPANIES
  - name: what a loose search offers is not taken for the company
    with: {company: Example Toasters, limit: 10, reports: *reports}
    error: NO_SUCH_COMPANY
