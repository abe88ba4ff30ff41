# Each alert fires for one series, and stays quiet for another that is just under its threshold.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="skillpin", instance="gone"}', values: "1 0x30"}
      - {series: 'up{job="skillpin", instance="restarted"}', values: "1x17 0 0 0 1x10"}
      - {series: 'skillpin_runs_total{flow="bad", status="succeeded"}', values: "0+90x30"}
      - {series: 'skillpin_runs_total{flow="bad", status="failed"}', values: "0+10x30"}
      - {series: 'skillpin_runs_total{flow="bad", status="paused"}', values: "0+500x30"}
      - {series: 'skillpin_runs_total{flow="good", status="succeeded"}', values: "0+96x30"}
      - {series: 'skillpin_runs_total{flow="good", status="failed"}', values: "0+4x30"}
      - {series: 'skillpin_calls_total{skill="a/b@1.0.0", status="succeeded"}', values: "0+96x30"}
      - {series: 'skillpin_calls_total{skill="a/b@1.0.0", status="failed"}', values: "0+4x30"}
      - {series: 'skillpin_calls_total{skill="a/b@2.0.0", status="succeeded"}', values: "0+92x30"}
      - {series: 'skillpin_calls_total{skill="a/b@2.0.0", status="failed"}', values: "0+4x30"}
      - {series: 'skillpin_calls_total{skill="a/b@2.0.0", status="degraded"}', values: "0+4x30"}
      - {series: 'skillpin_retries_total{skill="a/b@1.0.0"}', values: "0+19x30"}
      - {series: 'skillpin_retries_total{skill="a/b@2.0.0"}', values: "0+21x30"}
      - {series: 'skillpin_run_seconds_bucket{flow="bad", le="15.0"}', values: "0+94x30"}
      - {series: 'skillpin_run_seconds_bucket{flow="bad", le="30.0"}', values: "0+100x30"}
      - {series: 'skillpin_run_seconds_bucket{flow="bad", le="+Inf"}', values: "0+100x30"}
      - {series: 'skillpin_run_seconds_bucket{flow="good", le="15.0"}', values: "0+96x30"}
      - {series: 'skillpin_run_seconds_bucket{flow="good", le="30.0"}', values: "0+100x30"}
      - {series: 'skillpin_run_seconds_bucket{flow="good", le="+Inf"}', values: "0+100x30"}
    alert_rule_test:
      - alertname: SkillpinDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: skillpin, instance: gone}
            exp_annotations: {summary: skillpin at gone cannot be scraped.}
      - alertname: SkillpinFlowFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, flow: bad}
            exp_annotations: {summary: 10% of the runs of bad fail.}
      - alertname: SkillpinSkillFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, skill: a/b@2.0.0}
            exp_annotations: {summary: 8% of the calls of a/b@2.0.0 fail or fall back.}
      - alertname: SkillpinFlowSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, flow: bad}
            exp_annotations: {summary: The p95 of bad is over 15 s.}
      - alertname: SkillpinSkillRetrying
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, skill: a/b@2.0.0}
            exp_annotations: {summary: a/b@2.0.0 needs over one retry for every five calls.}
