apiVersion: 1
providers:
  - name: Fanline
    type: file
    options:
      path: /etc/grafana/dashboards
