apiVersion: v1
kind: ConfigMap
{{ include "taint-evictor.metadata" (dict "root" $ "suffix" "-policy") }}
data:
  policy.yaml: |
    apiVersion: taint-evictor/v1
    kind: Policy
    rules: {{- toYaml .Values.policy.rules | nindent 6 }}
