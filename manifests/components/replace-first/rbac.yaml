apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taint-evictor-replace-first
  labels:
    app.kubernetes.io/name: taint-evictor
rules:
  # admission.yaml allows only the patches that detach a pod and put it back.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [replicasets, deployments]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taint-evictor-replace-first
  labels:
    app.kubernetes.io/name: taint-evictor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: taint-evictor-replace-first
subjects:
  - kind: ServiceAccount
    name: taint-evictor
    namespace: taint-evictor
