global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fanline-worker
    dns_sd_configs:
      - { names: [workers], type: A, port: 9400, refresh_interval: 15s }

  - job_name: fanline-reader
    authorization: { credentials_file: /tmp/api-token }
    static_configs:
      - targets: ["reader:8080"]

  - job_name: fanline-status
    static_configs:
      - targets: ["status:9401"]

  - job_name: fanline-audit
    static_configs:
      - targets: ["audit:9390"]
