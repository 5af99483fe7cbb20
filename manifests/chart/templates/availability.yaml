{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "taint-evictor.metadata" (dict "root" $ "cluster" true) }}
value: 1000000000
description: No pod leaves a dead node while taint-evictor is not running.
{{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "taint-evictor.metadata" (dict "root" $) }}
spec:
  {{- if hasKey .Values.podDisruptionBudget "minAvailable" }}
  minAvailable: {{ .Values.podDisruptionBudget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ dig "maxUnavailable" 1 .Values.podDisruptionBudget }}
  {{- end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "taint-evictor.selector" (list $ "controller") | nindent 6 }}
{{- end }}
