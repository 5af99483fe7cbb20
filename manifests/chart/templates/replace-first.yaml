{{- define "taint-evictor.replaceFirstRules" }}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [apps], resources: [replicasets, deployments], verbs: [get]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
- {apiGroups: [""], resources: [services], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
{{- end }}

{{- if include "taint-evictor.replaces" . }}
{{- $rules := include "taint-evictor.replaceFirstRules" . }}
{{- $object := dict "root" $ "suffix" "-replace-first" "account" (include "taint-evictor.account" .) "rules" $rules }}
---
{{ include "taint-evictor.confinement" $object }}
{{- if .Values.rbac.create }}
---
{{ include "taint-evictor.clusterRole" $object }}
{{- end }}
{{- end }}
