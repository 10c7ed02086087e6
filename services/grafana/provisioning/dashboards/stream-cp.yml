apiVersion: 1
providers:
  - name: stream-cp
    type: file
    options: { path: /etc/grafana/dashboards }
