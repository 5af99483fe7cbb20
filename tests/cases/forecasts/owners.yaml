- name: the template names the tainted node
  command: plan --node a --taint k:NoExecute
  cluster: [*a, *b, &set {kind: ReplicaSet, metadata: {name: web}, spec: {replicas: 1, template: {spec: *on-a}}}, *web-1]
  want: {exit: 3, pods: {web-1: {verdict: Unschedulable}}}

- name: the template has changed
  command: *taint
  cluster: [*a, *b, *c, {<<: *set, spec: {template: {spec: {<<: *plain, nodeSelector: {host: c}}}}}, *web-1]
  want: {exit: 0, pods: {web-1: {node: c}}}

- name: a toleration that was added to the pod is not in its replacement
  command: plan --node a --taint k:NoExecute
  cluster:
  - *a
  - &web {<<: *set, spec: {replicas: 1, template: {spec: *plain}}}
  - {<<: *web-1, spec: {<<: *on-a, tolerations: &minute [{key: k, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]}}
  want: {pods: {web-1: {afterSeconds: 60, verdict: Unschedulable}}}

- name: it comes back only to leave again
  command: plan --node a --taint k:NoExecute
  cluster: [*a, {<<: *web-1, spec: {<<: *on-a, tolerations: *minute}}]
  want: {exit: 3, pods: {web-1: {node: a, problem: LeavesAgain}}}

- name: an injected sidecar is injected again
  command: *taint
  cluster: [*a, *b, *web, {<<: *web-1, spec: {nodeName: a, containers: [{name: main}, {name: proxy, resources: {requests: {cpu: 5}}}]}}]
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: so is the toleration for an extended resource
  command: *taint
  cluster:
  - *a
  - {<<: *b, spec: {taints: [{key: x.io/gpu, effect: NoSchedule}]}, status: {allocatable: {pods: 9, x.io/gpu: 1}}}
  - {<<: *set, spec: {template: {spec: &gpu {containers: [{name: main, resources: {limits: {x.io/gpu: 1}}}]}}}}
  - {<<: *web-1, spec: {<<: *gpu, nodeName: a, tolerations: [{key: x.io/gpu, operator: Exists, effect: NoSchedule}]}}
  want: {exit: 0, pods: {web-1: {node: b}}}

- name: a set that is being scaled down replaces only what it lacks
  command: *taint
  cluster: [*a, *b, *web, *web-1, *web-2]
  want: {exit: 0, verdicts: {Fits: 1, NotRecreated: 1}}

- name: an owner that is being deleted
  command: *taint
  cluster: [*a, *b, {<<: *web, metadata: {name: web, deletionTimestamp: "2020-01-01T00:00:00Z"}}, *web-1]
  want: {verdicts: {NotRecreated: 1}}

- name: a StatefulSet waits for an earlier pod
  command: *taint
  cluster:
  - *a
  - *b
  - &db {kind: StatefulSet, metadata: {name: db}, spec: &db-spec {replicas: 2, template: {spec: *plain}}}
  - &stuck {<<: *db-0, spec: {<<: *plain, nodeName: b}, status: {phase: Running}}
  - &db-1 {<<: *db-0, metadata: {<<: *db-meta, name: db-1}}
  want: {exit: 3, pods: {db-1: {verdict: Unknown}}, says: only once db-0 is Ready}

- name: unless it makes its pods in parallel
  command: *taint
  cluster: [*a, *b, {<<: *db, spec: {<<: *db-spec, podManagementPolicy: Parallel}}, *stuck, *db-1]
  want: {exit: 0, pods: {db-1: {node: b}}}

- name: a pod below the partition keeps its revision
  command: *taint
  cluster:
  - *a
  - *b
  - {<<: *db, spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}, template: {spec: {<<: *plain, nodeSelector: {no-such: label}}}}}
  - *db-0
  - *db-1
  want: {pods: {db-0: {verdict: Fits}, db-1: {verdict: Unschedulable}}}

- name: a DaemonSet's pod that tolerates the taint for a time comes back
  command: plan --node a --taint k:NoExecute
  cluster: [*a, *b, {<<: *web-1, metadata: {name: logs, ownerReferences: [{kind: DaemonSet, name: logs}]}, spec: {<<: *on-a, tolerations: *minute}}]
  want: {exit: 3, pods: {logs: {node: a, problem: LeavesAgain}}}

- name: the eviction is a Job's one failure
  command: *taint
  cluster:
  - *a
  - *b
  - &job {kind: Job, metadata: {name: once}, spec: {backoffLimit: 0, template: {spec: *plain}}}
  - &run {<<: *web-1, metadata: {name: run, ownerReferences: [{kind: Job, name: once}]}}
  want: {exit: 3, pods: {run: {verdict: NotRecreated, problem: JobFails}}}

- name: earlier failures count too
  command: *taint
  cluster: [*a, *b, {<<: *job, spec: {backoffLimit: 2}, status: {failed: 2}}, *run]
  want: {pods: {run: {problem: JobFails}}}

- name: a failure policy ignores the eviction
  command: *taint
  cluster:
  - *a
  - *b
  - <<: *job
    spec:
      backoffLimit: 0
      podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}, &ignore {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  - *run
  want: {exit: 0, pods: {run: {verdict: Fits}}}

- name: unless an earlier rule may match its exit code
  command: *taint
  cluster: [*a, *b, {<<: *job, spec: {podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}, *ignore]}}}, *run]
  want: {exit: 3, pods: {run: {verdict: Unknown}}}

- name: a suspended Job
  command: *taint
  cluster: [*a, *b, {<<: *job, spec: {suspend: true}}, *run]
  want: {exit: 0, pods: {run: {verdict: NotRecreated}}}

- name: a queue of work that has been emptied
  command: *taint
  cluster: [*a, *b, {<<: *job, spec: {parallelism: 2}, status: {succeeded: 1}}, *run]
  want: {exit: 0, pods: {run: {verdict: NotRecreated}}}

- name: a Job past its deadline
  command: *taint
  cluster: [*a, *b, {<<: *job, spec: {activeDeadlineSeconds: 60}, status: {startTime: "2020-01-01T00:00:00Z"}}, *run]
  want: {pods: {run: {problem: JobFails}}}

- name: a Job that another controller runs
  command: *taint
  cluster: [*a, *b, {<<: *job, spec: {managedBy: example.com/queue}}, *run]
  want: {pods: {run: {verdict: Unknown}}}

- name: a request that admission wrote into a container is written again
  command: *taint
  cluster:
  - *a
  - *b
  - &hashed {<<: *set, spec: {template: {metadata: {labels: &hash {pod-template-hash: x}}, spec: *plain}}}
  - &admitted {<<: *web-1, metadata: {<<: *web-meta, labels: *hash}, spec: {nodeName: a, containers: [{name: main, resources: {requests: {cpu: 5}}}]}}
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: a resize in place is not
  command: *taint
  cluster: [*a, *b, &modest {<<: *set, spec: {template: {metadata: {labels: *hash}, spec: *two}}}, *admitted]
  want: {pods: {web-1: {verdict: Fits}}}

- name: unless it is a VerticalPodAutoscaler's
  command: *taint
  cluster: [*a, *b, *modest, {<<: *admitted, metadata: {<<: *web-meta, labels: *hash, annotations: {vpaUpdates: cpu}}}]
  want: {pods: {web-1: {verdict: Unschedulable}}}

- name: a scheduler that admission chose is chosen again
  command: *taint
  cluster: [*a, *b, *hashed, {<<: *admitted, spec: {<<: *on-a, schedulerName: batch}}]
  want: {pods: {web-1: {verdict: Unknown}}}

- name: an earlier pod is stuck on a dead node
  command: *taint
  cluster:
  - *a
  - *b
  - *dead-c
  - *db
  - {<<: *db-0, metadata: {<<: *db-meta, deletionTimestamp: "2020-01-01T00:00:00Z"}, spec: {<<: *plain, nodeName: c}}
  - *db-1
  want: {exit: 3, pods: {db-1: {verdict: NotRecreated, problem: WaitsForEarlierPod}}}

- name: an earlier pod is missing
  command: *taint
  cluster: [*a, *b, *db, *db-1]
  want: {pods: {db-1: {verdict: Unknown}}}

- name: a replacement that tolerates a dead node may land there
  command: *taint
  cluster: [*a, *dead-c, {<<: *web-1, spec: {<<: *on-a, tolerations: &unreachable [{key: node.kubernetes.io/unreachable, operator: Exists}]}}]
  want: {exit: 3, pods: {web-1: {node: c, problem: NodeDown}}}

- name: so may a new pod
  command: fit
  cluster: [*dead-c]
  manifests: [{<<: *small, spec: {<<: *plain, tolerations: *unreachable}}]
  want: {exit: 3, pods: {small: {problem: NodeDown}}}

- name: which is no trouble for a DaemonSet
  command: fit
  cluster: [*a, *dead-c]
  manifests: [{kind: DaemonSet, metadata: {name: logs}, spec: {template: {spec: {<<: *plain, tolerations: *unreachable}}}}]
  want: {exit: 0, verdicts: {Fits: 2}}

- name: an applied StatefulSet waits for its pod on a dead node
  command: fit
  cluster: [*a, *dead-c, {<<: *db-0, spec: {<<: *plain, nodeName: c}}]
  manifests: [*db]
  want: {exit: 3, pods: {db-0: {verdict: Unknown}, db-1: {verdict: Fits}}, says: on the unreachable node c has to go first}

- name: a replaced pod on a dead node still keeps others out of its zone
  command: fit
  cluster: [*a, *dead-c, {<<: *web-1, spec: {<<: *plain, nodeName: c}}]
  manifests:
  - <<: *set
    spec:
      template:
        spec:
          <<: *plain
          affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}
  want: {exit: 3, verdicts: {Unschedulable: 1}}

- name: a pod that would leave a dead node again never starts there
  command: fit
  cluster: [*dead-c]
  manifests: [{<<: *small, spec: {<<: *plain, nodeName: c}}]
  want: {exit: 3, pods: {small: {problem: NodeDown}}}

- name: nor on one that is declared off
  command: fit
  cluster: [{<<: *c, spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}}]
  manifests: [{<<: *small, spec: {<<: *plain, tolerations: [{operator: Exists}]}}]
  want: {exit: 3, pods: {small: {problem: NodeDown}}}
