# Version 2 of the marks of a detached pod. Clusters hold pods like this, so they must always read the same.
apiVersion: v1
kind: Pod
metadata:
  namespace: default
  name: stored-v2
  labels:
    app: stored
    pod-template-hash: taint-evictor-detached
  annotations:
    taint-evictor/pod-template-hash: 5d4f8b7c9
    taint-evictor/detached-at: "2026-01-31T18:00:00.250Z"
    taint-evictor/available-before: "3"
  ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: stored-5d4f8b7c9
      uid: 0b0e6c1e-3f0a-4c57-9d55-6f3b1f6f2a10
      controller: false
      blockOwnerDeletion: true
    - apiVersion: apps/v1
      kind: Deployment
      name: stored
      uid: 7c1d2a94-58be-4e03-b6a1-92d0c4e7f355
      controller: true
spec:
  nodeName: node
  containers: [{name: main, image: none}]
