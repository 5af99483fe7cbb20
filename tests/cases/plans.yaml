# Snapshots on which a plan has to follow the controller through time. `command` runs with
# `--check`, and `pods` gives each pod's name, afterSeconds and delayedBy.

- name: brake-engages-later
  # In an hour both deadlines are within the hour, and the controller then removes nothing.
  command: plan --node a,b --taint k:NoExecute --max-affected-nodes 1
  cluster:
  - &a {kind: Node, metadata: {name: a}, status: &room {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}}
  - &b {kind: Node, metadata: {name: b}, status: *room}
  - {kind: Pod, metadata: {name: p}, spec: {nodeName: a, containers: [{}], tolerations: &long [{key: k, operator: Exists, tolerationSeconds: 7200}]}}
  - {kind: Pod, metadata: {name: q}, spec: {nodeName: b, containers: [{}], tolerations: *long}}
  exit: 3
  pods: [p 7200 --max-affected-nodes, q 7200 --max-affected-nodes]

- name: brake-lets-go
  # The out-of-service node empties at once, which releases the brake.
  command: plan --node a --taint k:NoExecute --max-affected-nodes 1
  cluster:
  - *a
  - &off {<<: *b, spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}}
  - &p {kind: Pod, metadata: {name: p}, spec: {nodeName: a, containers: [{}]}}
  - {kind: Pod, metadata: {name: q}, spec: {nodeName: b, containers: [{}]}}
  exit: 0
  pods: [p 0 -]

- name: brake-lets-go-later
  command: plan --node a --taint k:NoExecute --max-affected-nodes 1
  cluster:
  - *a
  - *off
  - *p
  - {kind: Pod, metadata: {name: q}, spec: {nodeName: b, containers: [{}], tolerations: [{operator: Exists, tolerationSeconds: 40}]}}
  exit: 0
  pods: [p 40 --max-affected-nodes]

- name: ages-pass-in-no-time
  command: plan --node a --taint k:NoExecute --pdb-timeout never
  cluster:
  - *a
  - {kind: PodDisruptionBudget, metadata: {name: all}, spec: {selector: {}}}
  - *p
  - {kind: Pod, metadata: {name: q}, spec: {nodeName: a, containers: [{}], tolerations: [{operator: Exists, tolerationSeconds: 9000000000000000}]}}
  - {kind: Pod, metadata: {name: r}, spec: {nodeName: a, containers: [{}], tolerations: [{operator: Exists, tolerationSeconds: 9223372036854775807}]}}
  exit: 3
  pods: [p 0 -, q 9000000000000000 -, r - -]

- name: copies-of-one-pod
  # A UID in the file, repeated or not text, makes no difference.
  command: plan --node a --taint k:NoExecute
  cluster:
  - *a
  - {<<: *p, metadata: {name: p, uid: 1, resourceVersion: 2}}
  - {<<: *p, metadata: {name: q, uid: 1}}
  exit: 0
  pods: [p 0 -, q 0 -]
