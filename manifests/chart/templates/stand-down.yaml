{{- if .Values.standDown.enabled -}}
{{- if or (eq .Values.mode "shadow") (eq (int .Values.replicas) 0) -}}
{{- fail "standDown.enabled with mode=shadow or replicas=0 would leave no controller to remove pods" -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "taint-evictor.metadata" (dict "root" $ "cluster" true "suffix" "-stand-down") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: the-built-in-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:node-controller'
  variables:
    # Whether the pod is marked for deletion by the built-in controller: [before, after].
    - name: marked
      expression: |-
        [oldObject, object].map(pod, pod.?status.?conditions.orValue([]).exists(c,
          c.type == 'DisruptionTarget' && c.status == 'True' &&
          c.?reason.orValue('') == 'DeletionByTaintManager'))
  validations:
    # The same account marks the pods of a failed node NotReady, which must still work.
    - expression: request.operation == 'UPDATE' && variables.marked != [false, true]
      message: taint-evictor removes the pods of tainted nodes here
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "taint-evictor.metadata" (dict "root" $ "cluster" true "suffix" "-stand-down") }}
spec:
  policyName: {{ include "taint-evictor.fullname" . }}-stand-down
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        # With its own namespace left out, a taint-evictor pod on a dead node is replaced even if
        # no replica is left to remove it.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "taint-evictor.exemptNamespaces" . }}}
        - {key: taint-evictor/built-in, operator: NotIn, values: [keep]}
{{- end }}
