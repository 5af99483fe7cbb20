# Every part of the chart that a kustomize component has too.
image: {repository: taint-evictor}
policy:
  rules:
    - name: pilot
      match: {namespaceSelector: {matchLabels: {pilot: "yes"}}}
      replaceFirst: true
standDown: {enabled: true}
webhook: {enabled: true, certManager: {enabled: true}}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
