# The marks of a detached pod. Clusters hold pods like this, so they must always read the same.
apiVersion: v1
kind: Pod
metadata:
  namespace: default
  name: stored
  labels:
    app: stored
    pod-template-hash: taint-evictor-detached
  annotations:
    taint-evictor/pod-template-hash: 5d4f8b7c9
    taint-evictor/detached-at: "2026-01-31T18:00:00.250Z"
    taint-evictor/replace-timed-out-at: "2026-01-30T09:05:00.000Z"
  ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: stored-5d4f8b7c9
      uid: 0b0e6c1e-3f0a-4c57-9d55-6f3b1f6f2a10
      controller: false
      blockOwnerDeletion: true
spec:
  nodeName: node
  containers: [{name: main, image: none}]
