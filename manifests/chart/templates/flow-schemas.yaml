{{- if and .Values.flowSchema.enabled (eq .Values.mode "evict") -}}
# A service account outside kube-system shares the `workload-low` priority level with every other.
# These give taint-evictor the levels that the built-in controller has, at the same precedence.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "taint-evictor.metadata" (dict "root" $ "cluster" true "suffix" "-leader-election") }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: {{ include "taint-evictor.namespace" . | quote }}
            name: {{ include "taint-evictor.account" . | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ include "taint-evictor.namespace" . | quote }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "taint-evictor.metadata" (dict "root" $ "cluster" true) }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 900
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: {{ include "taint-evictor.namespace" . | quote }}
            name: {{ include "taint-evictor.account" . | quote }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: [/version], verbs: [get]}
{{- end }}
