apiVersion: v1
kind: ServiceAccount
metadata:
  name: taint-evictor
  namespace: taint-evictor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taint-evictor
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # The two steps of deleting a pod whose eviction was refused.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: taint-evictor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: taint-evictor
subjects:
  - kind: ServiceAccount
    name: taint-evictor
    namespace: taint-evictor
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: taint-evictor
  namespace: taint-evictor
rules:
  # With `create`, deleting the Lease does not leave the cluster without a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [taint-evictor]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: taint-evictor
  namespace: taint-evictor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: taint-evictor
subjects:
  - kind: ServiceAccount
    name: taint-evictor
    namespace: taint-evictor
