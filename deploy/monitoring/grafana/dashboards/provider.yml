apiVersion: 1
providers:
  - name: tayga-notifier
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
