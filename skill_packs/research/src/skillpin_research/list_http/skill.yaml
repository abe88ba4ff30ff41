name: list_http
version: 1.0.0
description: List the reports on the companies that match a name or a ticker.
http: {service: reports, path: /reports}
inputs:
  company: string
outputs:
  reports: Listed[]
errors: {5xx: SOURCE_UNAVAILABLE, connection: SOURCE_UNAVAILABLE, timeout: SOURCE_UNAVAILABLE}
