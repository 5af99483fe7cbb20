# Needs the Prometheus Operator. The dashboard's label is the one that Grafana's sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: taint-evictor-dashboard
    namespace: taint-evictor
    files:
      - taint-evictor.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: taint-evictor
        grafana_dashboard: "1"
