apiVersion: 1
datasources:
  - name: VictoriaMetrics
    type: prometheus
    access: proxy
    url: http://victoriametrics:8428
    isDefault: true
    jsonData:
      # infertap's export interval, from which Grafana works out $__rate_interval.
      timeInterval: 5s
