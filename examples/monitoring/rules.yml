# Test a change with: promtool test rules rules.test.yml
groups:
  - name: skillpin
    rules:
      - alert: SkillpinDown
        expr: |
          up{job="skillpin"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "skillpin at {{ $labels.instance }} cannot be scraped."
      - alert: SkillpinFlowFailing
        expr: |
          sum by (flow) (increase(skillpin_runs_total{status="failed"}[15m]))
          / sum by (flow) (increase(skillpin_runs_total{status=~"succeeded|failed"}[15m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.flow }} fail."
      - alert: SkillpinSkillFailing
        expr: |
          sum by (skill) (increase(skillpin_calls_total{status=~"failed|degraded"}[15m]))
          / sum by (skill) (increase(skillpin_calls_total[15m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.skill }} fail or fall back."
      - alert: SkillpinFlowSlow
        expr: |
          histogram_quantile(0.95, sum by (flow, le) (rate(skillpin_run_seconds_bucket[15m]))) > 15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The p95 of {{ $labels.flow }} is over 15 s."
      - alert: SkillpinSkillRetrying
        expr: |
          sum by (skill) (increase(skillpin_retries_total[15m]))
          / sum by (skill) (increase(skillpin_calls_total[15m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.skill }} needs over one retry for every five calls."
