apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taint-evictor-namespace-labels
  labels:
    app.kubernetes.io/name: taint-evictor
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taint-evictor-namespace-labels
  labels:
    app.kubernetes.io/name: taint-evictor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: taint-evictor-namespace-labels
subjects:
  - kind: ServiceAccount
    name: taint-evictor
    namespace: taint-evictor
