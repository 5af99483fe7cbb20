# All that `taint-evictor drain` uses. Bind it to whoever drains nodes; a cluster's administrator has it all.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: taint-evictor-drain
  labels:
    app.kubernetes.io/name: taint-evictor
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}

  # To replace pods first. No admission policy confines this patch, which could change any pod's image.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}

  # It warns without these, and goes on.
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # The two steps that finish an eviction which was allowed and then met a conflict.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
