rule_files:
  - ../../examples/service/alerts.yml

tests:
  - interval: 1m
    input_series:
      - series: heapwatch_growing_bytes_per_second{watch="api",comm="leaky",pid="7"}
        values: 16384x60
      - series: heapwatch_growing_bytes_per_second{watch="api",comm="slight",pid="8"}
        values: 100x60
      - series: heapwatch_growing_bytes_per_second{watch="api",comm="warming",pid="9"}
        values: 16384x20 0x40
      - series: heapwatch_ended_total{watch="api",reason="oom"}
        values: 0x30 1x30
      - series: heapwatch_ended_total{watch="api",reason="exited"}
        values: 0+1x60
    alert_rule_test:
      - { eval_time: 20m, alertname: HeapGrowing, exp_alerts: [] }
      - { eval_time: 20m, alertname: KilledForMemory, exp_alerts: [] }
      - eval_time: 40m
        alertname: HeapGrowing
        exp_alerts:
          - exp_labels: { severity: warning, watch: api, comm: leaky, pid: "7" }
            exp_annotations:
              summary: leaky (7) grows by 56.25MiB an hour
              description: "To see where: heapwatch snapshot -p 7 --sort growth"
      - eval_time: 40m
        alertname: KilledForMemory
        exp_alerts:
          - exp_labels: { severity: critical, watch: api, reason: oom }
            exp_annotations:
              summary: A process of the watch api was killed for lack of memory
              description: "To see what held it: journalctl HEAPWATCH_REASON=oom"
