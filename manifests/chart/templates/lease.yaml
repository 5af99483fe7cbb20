{{- if eq .Values.mode "evict" -}}
# It has no spec, so an upgrade leaves the leader in place.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "taint-evictor.metadata" (dict "root" $) }}
{{- end }}
