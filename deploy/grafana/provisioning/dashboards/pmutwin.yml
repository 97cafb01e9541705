apiVersion: 1
providers:
  - name: pmutwin
    type: file
    options: {path: /etc/grafana/dashboards}
