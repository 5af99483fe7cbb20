apiVersion: v1
kind: ConfigMap
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-policy") }}
data:
  policy.yaml: |
    apiVersion: taint-evictor/v1
    kind: Policy
    rules: {{- .Values.policy.rules | default list | toYaml | nindent 6 }}
