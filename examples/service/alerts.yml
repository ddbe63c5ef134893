groups:
  - name: heapwatch
    rules:
      # A cache that only replaces older blocks does not count as growing.
      - alert: HeapGrowing
        expr: heapwatch_growing_bytes_per_second * 3600 > 10 * 1024 * 1024
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.comm }} ({{ $labels.pid }}) grows by {{ humanize1024 $value }}B an hour"
          description: "To see where: heapwatch snapshot -p {{ $labels.pid }} --sort growth"

      - alert: KilledForMemory
        expr: increase(heapwatch_ended_total{reason="oom"}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A process of the watch {{ $labels.watch }} was killed for lack of memory"
          description: "To see what held it: journalctl HEAPWATCH_REASON=oom"
