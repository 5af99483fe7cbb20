{{- /* After an uninstall, puts back the pods that were detached. The release's own account is gone by then. */}}
{{- if and (include "taint-evictor.hasHook" .) (or (include "taint-evictor.replaces" .) .Values.rbac.replaceFirst) }}
{{- $account := include "taint-evictor.account" . }}
{{- /* Roles of the operator's own are bound to that account's name. */}}
{{- if .Values.rbac.create }}{{ $account = print (include "taint-evictor.fullname" .) "-reattach" }}{{ end }}
{{- if or .Values.rbac.create .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "taint-evictor.metadata" (dict "root" $ "name" $account "hook" "1") }}
{{- end }}
{{- $rules := `- {apiGroups: [""], resources: [pods], verbs: [list, patch]}` }}
---
{{ include "taint-evictor.confinement" (dict "root" $ "suffix" "-reattach" "hook" "2" "account" $account) }}
{{- if .Values.rbac.create }}
---
{{ include "taint-evictor.clusterRole" (dict "root" $ "suffix" "-reattach" "hook" "3" "account" $account "rules" $rules) }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-reattach" "hook" "3") }}
spec:
  podSelector:
    matchLabels: {{- include "taint-evictor.selector" (list $ "reattach") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- include "taint-evictor.egress" . | nindent 2 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-reattach" "hook" "4") }}
spec:
  backoffLimit: 3
  template:
    {{- include "taint-evictor.podMetadata" (list $ "reattach") | nindent 4 }}
    spec:
      {{- include "taint-evictor.podSpec" . | nindent 6 }}
      {{- include "taint-evictor.network" . | nindent 6 }}
      serviceAccountName: {{ quote $account }}
      restartPolicy: Never
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with include "taint-evictor.tolerations" . }}
      tolerations: {{- . | nindent 8 }}
      {{- end }}
      containers:
        - name: reattach
          {{- include "taint-evictor.container" . | nindent 10 }}
          args:
            - reattach
            - --after={{ include "taint-evictor.selector" (list $ "controller") | replace ": " "=" | replace `"` "" | replace "\n" "," }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- range $field := list "env" "resources" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
{{- end }}
