# Prometheus. Scraping more often than heapwatch's `interval` only repeats its figures.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: heapwatch
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:9464"]
