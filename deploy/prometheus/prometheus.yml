global:
  scrape_interval: 1s
  evaluation_interval: 1s

# Without this, one late waveform sample fails its whole request.
storage:
  tsdb:
    out_of_order_time_window: 5m

rule_files: [alerts.yml]

scrape_configs:
  - job_name: pmutwin
    static_configs:
      - targets: ["processor:8470", "simulator:8470", "trainer:8470"]
