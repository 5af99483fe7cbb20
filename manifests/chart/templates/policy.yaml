{{- $rules := .Values.policy.rules | default list }}
{{- with include "taint-evictor.leftToBuiltIn" . | fromJsonArray }}
{{- /* It comes first, so that no other rule can set `ignore: false` for them. */}}
{{- $rules = prepend $rules (dict "name" "standDown.exceptNamespaces" "match" (dict "namespaces" .) "ignore" true) }}
{{- if gt (len $rules) 1000 }}{{ fail "standDown.exceptNamespaces takes one of the policy's 1000 rules, so policy.rules may have 999" }}{{ end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-policy") }}
data:
  policy.yaml: |
    apiVersion: taint-evictor/v1
    kind: Policy
    rules: {{- $rules | toYaml | nindent 6 }}
