{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "taint-evictor.metadata" (dict "root" $ "labels" .Values.serviceMonitor.additionalLabels) }}
spec:
  selector:
    matchLabels: {{- include "taint-evictor.selector" (list $ "controller") | nindent 6 }}
  endpoints:
    - port: metrics
      {{- range $field := list "interval" "relabelings" "metricRelabelings" }}
      {{- with get $.Values.serviceMonitor $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "taint-evictor.metadata" (dict "root" $ "labels" .Values.prometheusRule.additionalLabels) }}
spec: {{- (.Files.Get "files/alerts.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-dashboard" "labels" .Values.dashboard.labels) }}
data:
  {{- /* The Service's name becomes the `job` label. */}}
  {{- $job := printf `job=\"%s\"` (include "taint-evictor.fullname" .) }}
  taint-evictor.json: | {{- .Files.Get "files/dashboard.json" | replace `job=\"taint-evictor\"` $job | trim | nindent 4 }}
{{- end }}
