name: fetch_http
version: 1.0.0
description: Fetch one report.
http: {service: reports, path: "/reports/{id}"}
inputs:
  id: string
outputs:
  file: file
errors: {404: NO_SUCH_REPORT, 5xx: SOURCE_UNAVAILABLE, connection: SOURCE_UNAVAILABLE, timeout: SOURCE_UNAVAILABLE}
