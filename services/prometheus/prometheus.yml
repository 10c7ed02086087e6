global:
  scrape_interval: 2s # For a demo that is over in half a minute; 15s suits a real stream.
  evaluation_interval: 2s

rule_files: [rules.yml]

scrape_configs:
  - job_name: stream-cp
    # Compose's DNS names every replica, so `--scale scorer=3` needs no change here.
    dns_sd_configs:
      - names: [scorer, monitor, recalibrator]
        type: A
        port: 8000
        refresh_interval: 5s
