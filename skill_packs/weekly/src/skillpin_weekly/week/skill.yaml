name: week
version: 1.0.0
description: Work out the first and the last second of a week.
python: week.py:week
effects: none
inputs:
  week: {type: string, default: null, description: "2026-W50, or a day in it. By default the week before `now`."}
  timezone: string
  now: {type: string, format: date-time}
outputs:
  week: Week
examples:
  - name: the clocks change in it
    with: {week: 2026-10-21, timezone: Europe/Oslo, now: "2026-12-25T10:00:00Z"}
    outputs: {week: {name: 2026-W43, start: "2026-10-19T00:00:00+02:00", end: "2026-10-25T23:59:59+01:00"}}
  - name: it is already Monday there
    with: {timezone: Asia/Tokyo, now: "2027-01-03T20:00:00Z"}
    outputs: {week: {name: 2026-W53}}
  - with: {week: 2025-W53, timezone: UTC, now: "2026-12-25T10:00:00Z"}
    error: BAD_WEEK
  - with: {timezone: Atlantis, now: "2026-12-25T10:00:00Z"}
    error: BAD_TIMEZONE
