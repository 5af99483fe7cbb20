apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: taint-evictor
  namespace: taint-evictor
  labels:
    app.kubernetes.io/name: taint-evictor
spec:
  # The Service's name becomes the `job` label, which the dashboard selects by.
  selector:
    matchLabels:
      app.kubernetes.io/name: taint-evictor
      app.kubernetes.io/component: controller
  endpoints:
    - port: metrics
      interval: 15s
