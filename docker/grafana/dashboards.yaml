apiVersion: 1
providers:
  - name: infertap
    type: file
    options:
      path: /etc/grafana/dashboards
