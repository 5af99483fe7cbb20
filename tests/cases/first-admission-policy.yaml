# The admission policy as first released. Clusters still have it, so replacing first must work under it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: taint-evictor-replace-first
  labels:
    app.kubernetes.io/name: taint-evictor
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    # It still matches if kustomize gives the account another namespace, a prefix or a suffix.
    - name: taint-evictor
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:[^:]*taint-evictor[^:]*$')
  # Each variable is a pair: [before, after].
  variables:
    - name: labels
      expression: "[oldObject, object].map(pod, pod.metadata.?labels.orValue({}))"
    - name: annotations
      expression: "[oldObject, object].map(pod, pod.metadata.?annotations.orValue({}))"
    - name: owners
      expression: "[oldObject, object].map(pod, pod.metadata.?ownerReferences.orValue([]))"
    - name: hash
      expression: variables.labels.map(labels, labels[?'pod-template-hash'].orValue(''))
    - name: recorded
      expression: variables.annotations.map(all, all[?'taint-evictor/pod-template-hash'].orValue(''))
    - name: detached
      expression: variables.hash.map(hash, hash == 'taint-evictor-detached')
  validations:
    - message: taint-evictor may not change a pod's spec or finalizers
      expression: |-
        object.spec == oldObject.spec &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
    - message: taint-evictor may change no label but pod-template-hash
      expression: |-
        variables.labels.all(labels, labels.all(key, key == 'pod-template-hash' ||
          variables.labels[0][?key] == variables.labels[1][?key]))
    - message: taint-evictor may change no annotation but its own three
      expression: |-
        variables.annotations.all(all, all.all(key,
          key in ['taint-evictor/pod-template-hash', 'taint-evictor/detached-at', 'taint-evictor/replace-timed-out-at'] ||
          variables.annotations[0][?key] == variables.annotations[1][?key]))
    - message: taint-evictor may only set pod-template-hash to its marker, and back to what it was
      expression: |-
        variables.detached[1]
          ? variables.hash[0] != '' &&
            variables.recorded[1] == (variables.detached[0] ? variables.recorded[0] : variables.hash[0])
          : variables.hash[1] == variables.hash[0] ||
            variables.detached[0] && variables.hash[1] != '' && (variables.hash[1] == variables.recorded[0] ||
              variables.owners[0].exists(owner, owner.name.endsWith('-' + variables.hash[1])))
    - message: "taint-evictor may only set controller: false, on the ReplicaSet of a detached pod"
      expression: |-
        size(variables.owners[0]) == size(variables.owners[1]) &&
        variables.owners[0].all(old, variables.owners[1].exists(owner, owner == old ||
          variables.detached[1] && owner.kind == 'ReplicaSet' && !owner.?controller.orValue(false) &&
          [owner.apiVersion, owner.kind, owner.name, owner.uid] == [old.apiVersion, old.kind, old.name, old.uid] &&
          owner.?blockOwnerDeletion == old.?blockOwnerDeletion))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: taint-evictor-replace-first
  labels:
    app.kubernetes.io/name: taint-evictor
spec:
  policyName: taint-evictor-replace-first
  validationActions: [Deny]
