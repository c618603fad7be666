# Prometheus's settings for a cluster made by "stoker init". docs/monitoring.md explains them.
# For a cluster on loopback, leave out scheme and tls_config.

global:
  scrape_interval: 15s

rule_files: [alerts.example.yml]

scrape_configs:
  - job_name: stoker-masters
    scheme: https
    authorization: {credentials_file: metrics.token}
    tls_config: {ca_file: authority.pem, server_name: master.stoker.internal}
    static_configs:
      - targets: ["head1:7420", "head2:7420", "head3:7420"]

  # Only workers that have worker.metrics_listen.
  - job_name: stoker-workers
    scheme: https
    authorization: {credentials_file: metrics.token}
    tls_config: {ca_file: authority.pem, server_name: worker.stoker.internal}
    static_configs:
      - targets: ["node1:7430", "node2:7430"]
