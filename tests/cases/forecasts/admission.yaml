- name: the namespace gives a default request
  command: fit
  cluster: [*a, &range {kind: LimitRange, metadata: {name: sizes}, spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}}]
  manifests: [*three]
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}}

- name: a maximum is the default too, and may come in the manifests
  command: fit
  cluster: [*a]
  manifests: [*three, &at-most {<<: *range, spec: {limits: [{type: Container, max: {cpu: 1500m}}]}}]
  want: {verdicts: {Fits: 2, Unschedulable: 1}}

- name: a request above the default limit is refused
  command: fit
  cluster: [*a, *at-most]
  manifests: [{<<: *small, spec: *two}]
  want: {exit: 3, says: "under the LimitRange sizes, a container's cpu request is above its limit"}

- name: a request below the minimum is refused
  command: fit
  cluster: [*a, {<<: *range, spec: {limits: [{type: Pod, min: {cpu: 2}}]}}]
  manifests: [*small]
  want: {exit: 3, says: its cpu breaks the minimum for a Pod}

- name: a replacement gets the defaults of today
  command: *taint
  cluster:
  - *a
  - *b
  - {<<: *range, spec: {limits: [{type: Container, defaultRequest: {cpu: 5}}]}}
  - {kind: ReplicaSet, metadata: {name: web}, spec: {template: {spec: *plain}}}
  - *web-1
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: a quota counts what is used
  command: fit
  cluster: [*a, &quota {kind: ResourceQuota, metadata: {name: share}, spec: {hard: {pods: 3}}, status: {used: {pods: 1}}}]
  manifests: [*three]
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}, says: "exceeded quota: share"}

- name: a quota on CPU needs a request
  command: fit
  cluster: [*a, {<<: *quota, spec: {hard: {requests.cpu: 9}}}]
  manifests: [*three, *small]
  want: {verdicts: {Fits: 1, Unschedulable: 3}, says: must specify requests.cpu}

- name: a quota covers only its scope
  command: fit
  cluster: [*a, {<<: *quota, spec: {hard: {pods: 0}, scopes: [BestEffort]}}]
  manifests: [*three, *small]
  want: {verdicts: {Fits: 1, Unschedulable: 3}}

- name: a pod that leaves gives its share back, and an overdrawn quota keeps it
  command: *taint
  cluster: [*a, *b, *web-1, *web-2, {<<: *quota, spec: {hard: {pods: 1}}, status: {}}]
  want: {exit: 3, verdicts: {Fits: 1, Unschedulable: 1}}

- name: a pending pod comes first
  command: fit
  cluster: [*a, &waiting {kind: Pod, metadata: {name: waiting}, spec: {containers: [{resources: {requests: {cpu: 4}}}]}}]
  manifests: [*small]
  want: {exit: 3, verdicts: {Unschedulable: 1}}

- name: unless it has no place either
  command: fit
  cluster: [*a, {<<: *waiting, spec: {containers: [{resources: {requests: {cpu: 5}}}]}}]
  manifests: [*small]
  want: {exit: 0}

- name: a resize that the node has refused takes no room
  command: fit
  cluster:
  - *a
  - kind: Pod
    metadata: {name: big}
    spec: {nodeName: a, containers: [{name: app, resources: {requests: {cpu: 100}}}]}
    status:
      conditions: [{type: PodResizePending, status: "True", reason: Infeasible}]
      containerStatuses: [{name: app, resources: {requests: {cpu: 1}}, allocatedResources: {cpu: 1}}]
  manifests: [*small]
  want: {exit: 0, verdicts: {Fits: 1}}

- name: a DeviceClass may serve a resource that no node lists
  command: fit
  cluster: [*a, {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpus}, spec: {extendedResourceName: x.io/gpu}}]
  manifests: [{<<: *small, spec: {containers: [{resources: {limits: {x.io/gpu: 1}}}]}}]
  want: {exit: 3, verdicts: {Unknown: 1}}

- name: the scheduler's fault with a namespaceSelector decides
  command: fit
  cluster: [*a, {kind: Namespace, metadata: {name: default, labels: {tier: paid}}}, *web-1]
  manifests:
  - <<: *small
    spec:
      <<: *plain
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: host, labelSelector: {}, namespaceSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}}
  want: {exit: 3, verdicts: {Unknown: 1}, says: namespaceSelector}

- name: a pod that stays Terminating still counts as an object
  command: *death
  cluster: [*a, *b, *web-1, {<<: *quota, spec: {hard: {count/pods: 1}}, status: {}}]
  want: {exit: 3, says: exceeded quota}

- name: a PriorityClass that is not there
  command: fit
  cluster: [*a, {kind: PriorityClass, metadata: {name: system-node-critical}, value: 2000001000}]
  manifests: [{<<: *small, spec: {<<: *plain, priorityClassName: gold}}]
  want: {exit: 3, says: there is no PriorityClass gold}

- name: a namespace that is being deleted
  command: fit
  cluster: [*a, {kind: Namespace, metadata: {name: default, deletionTimestamp: "2020-01-01T00:00:00Z"}}]
  manifests: [*small]
  want: {exit: 3, says: the namespace default is being deleted}

- name: of two that leave together, the higher priority gets the room
  command: *taint
  cluster: [*a, *b, {<<: *web-1, spec: &large {nodeName: a, containers: [{resources: {requests: {cpu: 3}}}]}}, {<<: *web-2, spec: {<<: *large, priority: 9}}]
  want: {pods: {web-1: {verdict: Unschedulable}, web-2: {verdict: Fits}}}

- name: a pending pod that the leaving one kept out takes its place
  command: *taint
  cluster:
  - *a
  - *c
  - {<<: *web-1, spec: *large}
  - <<: *waiting
    spec:
      <<: *large
      nodeName: null
      affinity: {podAntiAffinity: &near-web {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: a replacement waits for the one that it must be near
  command: *taint
  cluster:
  - *a
  - *b
  - *web-1
  - &follower {<<: *web-1, metadata: {name: cache, labels: {app: cache}, ownerReferences: [{kind: ReplicaSet, name: cache}]}, spec: {<<: *on-a, affinity: {podAffinity: *near-web}}}
  - <<: *follower
    metadata: {name: api, ownerReferences: [{kind: ReplicaSet, name: api}]}
    spec: {<<: *on-a, affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: cache}}}]}}}
  want: {exit: 0, verdicts: {Fits: 3}}

- name: a pod that stands in for its template meets the rules of today
  command: *taint
  cluster: [*a, *b, {<<: *range, spec: {limits: [{type: Container, defaultRequest: {cpu: 5}}]}}, *web-1]
  want: {exit: 3, pods: {web-1: {verdict: Unschedulable}}}

- name: and the phase of its namespace
  command: *taint
  cluster: [*a, *b, {kind: Namespace, metadata: {name: default}, status: {phase: Terminating}}, *web-1]
  want: {exit: 3, says: the namespace default is being deleted}

- name: and leaves a refused resize behind
  command: *taint
  cluster:
  - *a
  - *b
  - <<: *web-1
    spec: {nodeName: a, containers: [{name: app, resources: {requests: {cpu: 100}}}]}
    status: {resize: Infeasible, containerStatuses: [{name: app, resources: {requests: {cpu: 1}}}]}
  want: {exit: 0, pods: {web-1: {node: b}}}

- name: a claim above the maximum is refused
  command: fit
  cluster:
  - *a
  - &class {kind: StorageClass, metadata: {name: fast}, provisioner: disks, volumeBindingMode: WaitForFirstConsumer}
  - {<<: *range, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Gi}}]}}
  manifests:
  - &stateful
    kind: StatefulSet
    metadata: {name: db}
    spec:
      template: {spec: *plain}
      volumeClaimTemplates: [{metadata: {name: data}, spec: &two-gi {storageClassName: fast, resources: {requests: {storage: 2Gi}}}}]
  want: {exit: 3, says: the LimitRange sizes does not allow the size of its volume claim}

- name: one at the maximum is not
  command: fit
  cluster: [*a, *class, {<<: *range, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 2Gi}}]}}]
  manifests: [*stateful]
  want: {exit: 0}

- name: a new quota counts the claims that are there
  command: fit
  cluster: [*a, *class, {kind: PersistentVolumeClaim, metadata: {name: old}, spec: *two-gi, status: {phase: Pending}}]
  manifests: [*stateful, {<<: *quota, spec: {hard: {requests.storage: 3Gi}}, status: {}}]
  want: {exit: 3, says: "exceeded quota: share, for requests.storage"}

- name: a quota may allow no further workload of a kind
  command: fit
  cluster: [*a, &no-more {<<: *quota, spec: {hard: {count/deployments.apps: 1}}, status: {used: {count/deployments.apps: 1}}}]
  manifests: [*three, *small]
  want: {exit: 3, verdicts: {Unknown: 3, Fits: 1}, says: is full for count/deployments.apps}

- name: which does not stop one that is there
  command: fit
  cluster: [*a, *no-more, *three]
  manifests: [*three]
  want: {exit: 0}

- name: a pod that is terminating will have made room for a replacement
  command: *taint
  cluster:
  - *a
  - *b
  - {<<: *web-1, spec: *large}
  - &going {kind: Pod, metadata: {name: going, deletionTimestamp: "2020-01-01T00:00:00Z"}, spec: {<<: *large, nodeName: b}}
  want: {exit: 0, pods: {web-1: {node: b}}}

- name: but not yet for a pod that is applied now
  command: fit
  cluster: [*b, *going]
  manifests: [{<<: *small, spec: *two}]
  want: {exit: 3, verdicts: {Unschedulable: 1}}

- name: a StatefulSet takes back the room of its terminating pod
  command: *taint
  cluster: [*a, *b, {<<: *web-1, spec: *large}, {<<: *going, metadata: {<<: *db-meta, deletionTimestamp: "2020-01-01T00:00:00Z"}}]
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: and a pod with a long grace period keeps it
  command: *taint
  cluster: [*a, *b, {<<: *web-1, spec: *large}, {<<: *going, spec: {<<: *large, nodeName: b, terminationGracePeriodSeconds: 61}}]
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: pods with equal sums meet a LimitRange each with its own containers
  command: *taint
  cluster:
  - *a
  - *b
  - {<<: *range, spec: {limits: [{type: Container, max: {cpu: 1}}]}}
  - {<<: *web-1, spec: {nodeName: a, containers: [&one {resources: {limits: {cpu: 1}}}, *one]}}
  - {<<: *web-2, spec: {nodeName: a, containers: [{resources: {limits: {cpu: 2}}}]}}
  want: {pods: {web-1: {verdict: Fits}, web-2: {verdict: Unschedulable}}}

- name: a replacement races a pending sibling for the place that its old pod frees
  command: *taint
  cluster:
  - *a
  - *c
  - {<<: *web-1, spec: {<<: *on-a, affinity: {podAntiAffinity: *near-web}}}
  - {<<: *web-2, spec: {<<: *plain, affinity: {podAntiAffinity: *near-web}}, status: {phase: Pending}}
  want: {exit: 3, pods: {web-1: {verdict: Unknown}}, says: a sibling that is pending now}

- name: a CronJob needs room for its Jobs
  command: fit
  cluster: [*a, {<<: *quota, spec: {hard: {count/jobs.batch: 0}}}]
  manifests: [{kind: CronJob, metadata: {name: nightly}, spec: {jobTemplate: {spec: {template: {spec: *plain}}}}}]
  want: {exit: 3, says: is full for count/jobs.batch}
