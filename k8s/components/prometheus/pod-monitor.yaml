apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: detector
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: detector}
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: 15s}
