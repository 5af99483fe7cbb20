# The right to patch pods could change an image. This leaves the account only the marks of a detached pod.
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
    # The references to the pod's own Deployment: the one whose name, with the hash, is the ReplicaSet's.
    - name: deployment
      expression: |-
        variables.owners.map(owners, owners.filter(owner,
          owner.apiVersion == 'apps/v1' && owner.kind == 'Deployment' && owner.?controller.orValue(false) &&
          !owner.?blockOwnerDeletion.orValue(false) &&
          variables.owners[0].exists(replicaSet, replicaSet.kind == 'ReplicaSet' &&
            replicaSet.name == owner.name + '-' + variables.hash[variables.detached[1] ? 0 : 1])))
    - name: otherOwners
      expression: "[0, 1].map(i, variables.owners[i].filter(owner, !(owner in variables.deployment[i])))"
    # Whether it is out of its ReplicaSet. One whose label alone was restored is still with its Deployment.
    - name: out
      expression: "[0, 1].map(i, variables.detached[i] || size(variables.deployment[i]) > 0)"
  validations:
    - message: taint-evictor may not change a pod's spec or finalizers
      expression: |-
        object.spec == oldObject.spec &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
    - message: taint-evictor may change no label but pod-template-hash
      expression: |-
        variables.labels.all(labels, labels.all(key, key == 'pod-template-hash' ||
          variables.labels[0][?key] == variables.labels[1][?key]))
    - message: taint-evictor may change no annotation but its own
      expression: |-
        variables.annotations.all(all, all.all(key,
          key in ['taint-evictor/pod-template-hash', 'taint-evictor/detached-at', 'taint-evictor/detached-until',
            'taint-evictor/available-before', 'taint-evictor/replace-timed-out-at'] ||
          variables.annotations[0][?key] == variables.annotations[1][?key]))
    - message: taint-evictor may only set pod-template-hash to its marker, and back to what it was
      expression: |-
        variables.detached[1]
          ? variables.hash[0] != '' &&
            variables.recorded[1] == (variables.detached[0] ? variables.recorded[0] : variables.hash[0])
          : variables.hash[1] == variables.hash[0] ||
            variables.out[0] && variables.hash[1] != '' && (variables.hash[1] == variables.recorded[0] ||
              variables.owners[0].exists(owner, owner.name.endsWith('-' + variables.hash[1])))
    - message: taint-evictor may only give a pod to its Deployment as it detaches it, and take it away as it puts it back
      expression: |-
        variables.deployment[0] == variables.deployment[1] || (variables.detached[1]
          ? !variables.out[0]
          : size(variables.deployment[1]) == 0)
    - message: taint-evictor may change no other owner reference, but for whether the pod's ReplicaSet is its controller
      expression: |-
        size(variables.otherOwners[0]) == size(variables.otherOwners[1]) &&
        variables.otherOwners[0].all(old, variables.otherOwners[1].exists(owner, owner == old ||
          owner.kind == 'ReplicaSet' &&
          [owner.apiVersion, owner.kind, owner.name, owner.uid] == [old.apiVersion, old.kind, old.name, old.uid] &&
          owner.?blockOwnerDeletion == old.?blockOwnerDeletion &&
          (owner.?controller.orValue(false)
            ? variables.out[0] && !variables.out[1] && owner.name.endsWith('-' + variables.hash[1])
            : variables.detached[1])))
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
