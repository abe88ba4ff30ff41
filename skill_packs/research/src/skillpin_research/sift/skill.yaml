name: sift
version: 1.0.0
description: Add the claims that a part bears out to the earlier ones, and count the rest.
python: sift.py:sift
effects: none
inputs:
  kind: Kind
  part: Part
  claims: Claim[]
  earlier: {type: Found, default: null}
outputs:
  found: Found
examples:
  - with: {kind: risks, part: {source: a.md, place: a.md, text: All is well.}, claims: []}
    outputs: {found: {claims: [], dropped: 0, done: true}}
