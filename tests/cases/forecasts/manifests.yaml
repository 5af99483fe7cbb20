- name: with no replicas it keeps the live count
  command: fit
  cluster: [*a, *three]
  manifests: [&scaled {<<: *three, spec: {template: {spec: *two}}}]
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}}

- name: which its pods show if it was not read
  command: fit
  cluster: [*a, *web-1, *web-2]
  manifests: [{<<: *scaled, kind: ReplicaSet}]
  want: {exit: 0, verdicts: {Fits: 2}}

- name: what is suspended has no pods
  command: fit
  cluster: [*a]
  manifests:
  - {apiVersion: batch/v1, kind: Job, metadata: {name: later}, spec: {suspend: true, parallelism: 3, template: {spec: *two}}}
  - {apiVersion: batch/v1, kind: CronJob, metadata: {name: never}, spec: {suspend: true, jobTemplate: {spec: {template: {spec: *two}}}}}
  - *small
  want: {exit: 0, verdicts: {Fits: 1}}

- name: any kind with a pod template is placed
  command: fit
  cluster: [*a]
  manifests: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web}, spec: {replicas: 3, template: {spec: *two}}}]
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}}

- name: another custom kind is named
  command: fit
  cluster: [*a]
  manifests: [{apiVersion: db.example.com/v1, kind: Database, metadata: {name: orders}, spec: {instances: 3}}, *small]
  want: {exit: 0, says: "warning: passed over 1 object of the kind Database (db.example.com/v1)"}

- name: so is a removed version
  command: fit
  cluster: [*a]
  manifests: [{<<: *three, apiVersion: extensions/v1beta1}]
  want: {verdicts: {Fits: 3}, says: "warning: Deployment has been removed from extensions/v1beta1"}

- name: and a claim that cannot be read
  command: fit
  cluster: [*a]
  manifests: [*small, {kind: PersistentVolumeClaim, metadata: {name: data}, spec: {resources: {requests: {storage: $SIZE}}}}]
  want: {exit: 0, says: "warning: passed over PersistentVolumeClaim data: spec.resources.requests.storage"}

- name: a selector tells the pods of a StatefulSet apart
  command: fit
  cluster: [*a]
  manifests:
  - {kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, template: {spec: *plain}}}
  - <<: *small
    spec:
      <<: *plain
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: host, labelSelector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}}
  want: {exit: 0, verdicts: {Fits: 3}}

- name: no API server would hold a misspelt effect
  command: plan
  cluster: [{<<: *a, spec: {taints: [{key: k, effect: NoExcute}]}}]
  want: {exit: 1, says: NoExcute}

- name: a StatefulSet replaces its pods although an operator owns it
  command: fit
  cluster:
  - *a
  - &owned {kind: StatefulSet, metadata: {name: db, ownerReferences: [{apiVersion: x.io/v1, kind: Database, name: db}]}, spec: {template: {spec: &all {containers: [{resources: {requests: {cpu: 4}}}]}}}}
  - {<<: *db-0, spec: {<<: *all, nodeName: a}}
  manifests: [*owned]
  want: {exit: 0}

- name: a count that is a guess is named
  command: fit
  cluster: [*a]
  manifests:
  - {apiVersion: x.io/v1, kind: Counted, metadata: {name: c}, spec: {count: 2, podTemplate: {spec: *plain}}}
  - {apiVersion: x.io/v1, kind: Serverless, metadata: {name: s}, spec: {template: {spec: *plain}}}
  want: {verdicts: {Fits: 3}, says: "warning: Serverless s does not say how many pods it has"}

- name: a live count is within the limit too
  command: fit
  cluster: [*a, {<<: *three, spec: {replicas: 2000000000}}]
  manifests: [*scaled]
  want: {exit: 1, says: the limit of 150000 pods}

- name: an owner that cannot be read stops no forecast
  command: fit
  cluster: [*a, {kind: StatefulSet, metadata: {name: odd}, spec: {volumeClaimTemplates: [{spec: {accessModes: [ReadWriteOnly]}}]}}]
  manifests: [*small]
  want: {exit: 0, says: "warning: passed over StatefulSet odd"}

- name: templates that lie deeper are placed, times the counts above them
  command: fit
  cluster: [*a]
  manifests:
  - apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: train}
    spec:
      replicatedJobs:
      - {replicas: 2, template: {spec: {parallelism: 2, template: &whole {spec: {containers: [{image: app}]}}}}}
      - {replicas: 3, template: {spec: {template: {spec: {containers: [{image: app, resources: {requests: {cpu: 2}}}]}}}}}
  want: {exit: 3, verdicts: {Fits: 6, Unschedulable: 1}, says: "warning: the pods of JobSet train are reckoned"}

- name: a policy's pattern is no template
  command: fit
  cluster: [*a]
  manifests: [*small, {apiVersion: x.io/v1, kind: Policy, metadata: {name: p}, spec: {rules: [{pattern: {spec: {template: *whole}}}]}}]
  want: {exit: 0, verdicts: {Fits: 1}, says: passed over 1 object of the kind Policy}

- name: an unknown kind with no apiVersion is placed too
  command: fit
  cluster: [*a]
  manifests: [{kind: Rollout, metadata: {name: web}, spec: {replicas: 3, template: {spec: *two}}}]
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}}

- name: an autoscaler's minimum stands in for a count that was left to it
  command: fit
  cluster: [*a]
  manifests:
  - *scaled
  - &autoscaler
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: web}
    spec: {minReplicas: 3, scaleTargetRef: {kind: Deployment, name: web}}
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}}

- name: a CronJob whose Jobs are made suspended has no pods
  command: fit
  cluster: [*a]
  manifests: [*small, {kind: CronJob, metadata: {name: queued}, spec: {jobTemplate: {spec: {suspend: true, template: {spec: *all}}}}}]
  want: {exit: 0, verdicts: {Fits: 1}}

- name: a kind that has left its group's beta is named
  command: fit
  cluster: [*a]
  manifests: [*small, {apiVersion: coordination.k8s.io/v1beta1, kind: Lease, metadata: {name: lock}}]
  want: {says: "warning: Lease has been removed from coordination.k8s.io/v1beta1"}

- name: what each replica has a copy of has a limit
  command: fit
  cluster: [*a]
  manifests:
  - kind: StatefulSet
    metadata: {name: db}
    spec:
      replicas: 150000
      template: {spec: *plain}
      volumeClaimTemplates: [metadata: {name: a}, metadata: {name: b}, metadata: {name: c}, metadata: {name: d}, metadata: {name: e}, metadata: {name: f}, metadata: {name: g}]
  want: {exit: 1, says: the limit of 1000000 claims}

- name: a patch, a pattern and a group of some size are named, and not placed
  command: fit
  cluster: [*a]
  manifests:
  - *small
  - {apiVersion: x.io/v1, kind: Broker, metadata: {name: b}, spec: {replicas: 3, override: {template: {spec: *plain}}}}
  - {apiVersion: x.io/v1, kind: AnalysisTemplate, metadata: {name: t}, spec: {job: {template: *whole}}}
  - {apiVersion: x.io/v1, kind: Group, metadata: {name: g}, spec: {members: {size: 8, workerTemplate: *whole}}}
  want: {exit: 0, verdicts: {Fits: 1}, says: passed over 1 object of the kind AnalysisTemplate}

- name: an autoscaler raises a written count too
  command: fit
  cluster: [*a]
  manifests: [{<<: *three, spec: {replicas: 1, template: {spec: *two}}}, *autoscaler]
  want: {exit: 3, verdicts: {Fits: 2, Unschedulable: 1}}
