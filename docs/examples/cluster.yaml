# Three nodes of 4 cores, with only the fields that matter. A real snapshot has many more.
kind: List
items:
- {kind: Node, metadata: {name: a, labels: {kubernetes.io/hostname: a}}, status: &room {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}}
- {kind: Node, metadata: {name: b, labels: {kubernetes.io/hostname: b}}, status: *room}
- {kind: Node, metadata: {name: c, labels: {kubernetes.io/hostname: c}}, spec: {unschedulable: true}, status: *room}
- kind: PodDisruptionBudget
  metadata: {name: web}
  spec: {selector: {matchLabels: {app: web}}}
  status: {disruptionsAllowed: 1}
- &web
  kind: Pod
  metadata: &replica {name: web-1, labels: {app: web}, ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}
  spec: {nodeName: a, containers: [{resources: {requests: {cpu: 500m}}}]}
  status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}
- {<<: *web, metadata: {<<: *replica, name: web-2}}
- kind: Pod
  metadata: {name: db-0, labels: {app: db}, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]}
  spec:
    nodeName: a
    containers: [{resources: {requests: {cpu: 1}}}]
    tolerations: [{key: maintenance, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
  status: *ready
- kind: Pod
  metadata: {name: logs-a, ownerReferences: [{kind: DaemonSet, name: logs, controller: true}]}
  spec: {nodeName: a, containers: [{}], tolerations: [{operator: Exists}]}
- kind: Pod
  metadata: {name: cache-1, ownerReferences: [{kind: ReplicaSet, name: cache, controller: true}]}
  spec: {nodeName: b, containers: [{resources: {requests: {cpu: 1}}}]}
  status: *ready
