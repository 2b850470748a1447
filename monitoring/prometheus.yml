# Scrapes a whole cluster whose nodes run with -D dfs.metrics.address=0.0.0.0.
# Name each namenode here. The one that leads lists the datanodes and gateways.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dfs
    http_sd_configs:
      - url: http://10.0.0.1:9880/targets
      - url: http://10.0.0.2:9880/targets
      - url: http://10.0.0.3:9880/targets
