{{- if .Values.networkPolicy.enabled }}
---
# A port-forward, as for `status`, does not pass through this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "taint-evictor.metadata" (dict "root" $) }}
spec:
  podSelector:
    matchLabels: {{- include "taint-evictor.selector" (list $ "controller") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: metrics}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- include "taint-evictor.egress" . | nindent 2 }}
{{- if .Values.webhook.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-webhook") }}
spec:
  podSelector:
    matchLabels: {{- include "taint-evictor.selector" (list $ "webhook") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: https}]
{{- end }}
{{- end }}
