# prometheus --config.file=prometheus.yml, beside `skillpin serve --http 8000`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: skillpin
    static_configs:
      - targets: ["127.0.0.1:8000"]
    # If the server has a SKILLPIN_TOKEN:
    # authorization: {credentials_file: /etc/prometheus/skillpin-token}
