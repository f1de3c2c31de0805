# As compose.yaml runs it.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: tastemaker
    authorization: { credentials_file: /run/secrets/metrics_key }
    static_configs: [{ targets: ["tastemaker:8080"] }]
