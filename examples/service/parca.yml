# Parca. By default it would also ask for Go's other profiles, which heapwatch does not have.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: heapwatch
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:9464"]
    profiling_config:
      pprof_config:
        memory:
          enabled: true
          path: /debug/pprof/allocs
        block:
          enabled: false
        goroutine:
          enabled: false
        mutex:
          enabled: false
        process_cpu:
          enabled: false
