apiVersion: 1
providers:
  - name: klamm
    type: file
    options: {path: /etc/grafana/dashboards}
