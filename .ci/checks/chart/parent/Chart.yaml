# Stands for a user's own chart.
apiVersion: v2
name: parent
version: 1.0.0
dependencies:
  - {name: infertap, version: "*"}
