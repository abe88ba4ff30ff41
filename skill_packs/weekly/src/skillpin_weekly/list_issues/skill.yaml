# Written by `skillpin import`, which replaces this file unless you have edited it. 3786c099
name: list_issues
version: 1.0.0
description: One page of a repository's issues and pull requests.
http:
  service: github
  method: GET
  path: /repos/{owner}/{repo}/issues
  parameters:
    state:
      style: form
    sort:
      style: form
    direction:
      style: form
  reply:
    body: result
    headers:
      link_header: Link
inputs:
  owner: string
  repo: string
  state:
    enum:
    - open
    - closed
    - all
    optional: true
  since:
    type: string
    format: date-time
    optional: true
    description: Only those changed since then.
  sort:
    enum:
    - created
    - updated
    - comments
    optional: true
  direction:
    enum:
    - asc
    - desc
    optional: true
  per_page:
    type: integer
    maximum: 100
    optional: true
  page:
    type: integer
    minimum: 1
    optional: true
outputs:
  result: Issue[]
  link_header:
    type: string
    optional: true
    description: The header Link of the reply.
