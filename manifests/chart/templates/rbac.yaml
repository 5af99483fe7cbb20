{{- define "taint-evictor.rules" }}
- {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
{{- if eq .Values.mode "shadow" }}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
{{- else }}
- {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- end }}
{{- end }}

{{- $name := include "taint-evictor.fullname" . }}
{{- $account := include "taint-evictor.account" . }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "taint-evictor.metadata" (dict "root" $ "name" $account "annotations" .Values.serviceAccount.annotations) }}
{{- end }}

{{- if .Values.rbac.create }}
---
{{ include "taint-evictor.clusterRole" (dict "root" $ "suffix" "" "account" $account "rules" (include "taint-evictor.rules" .)) }}

{{- $readsNamespaces := false }}
{{- range .Values.policy.rules }}
{{- if dig "match" "namespaceSelector" dict . }}{{ $readsNamespaces = true }}{{ end }}
{{- end }}
{{- if $readsNamespaces }}
{{- $rules := `- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}` }}
---
{{ include "taint-evictor.clusterRole" (dict "root" $ "suffix" "-namespace-labels" "account" $account "rules" $rules) }}
{{- end }}

{{- if eq .Values.mode "evict" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "taint-evictor.metadata" (dict "root" $) }}
rules:
  # With `create`, deleting the Lease does not leave the cluster without a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "taint-evictor.metadata" (dict "root" $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ include "taint-evictor.namespace" . | quote }}
{{- end }}
{{- end }}
