global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: klamm
    # Compose's DNS has one address for each instance, so scaling needs no change here.
    dns_sd_configs:
      - names: [deduper, rescheduler, admission, scheduler, executor, projector, gateway, accounting]
        type: A
        port: 8471
        refresh_interval: 5s
