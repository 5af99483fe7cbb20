- name: a bound volume keeps its pod in its zone
  command: *taint
  cluster:
  - *a
  - *b
  - &disk
    kind: PersistentVolume
    metadata: {name: disk}
    spec: &disk-spec
      accessModes: [ReadWriteOnce]
      csi: {driver: disks, volumeHandle: one}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [z1]}]}]}}
  - &data {kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], volumeName: disk}, status: {phase: Bound}}
  - &user {<<: *web-1, spec: {<<: *on-a, volumes: &mounts [{name: d, persistentVolumeClaim: {claimName: data}}]}}
  want: {exit: 3, pods: {web-1: {verdict: Unschedulable}}, says: "PersistentVolume's node affinity"}

- name: another node of the zone takes it
  command: *taint
  cluster: [*a, *b, *c, *disk, *data, *user]
  want: {exit: 0, pods: {web-1: {node: c}}}

- name: a dead node keeps the volume attached
  command: *death
  cluster: [*a, *c, *disk, *data, *user]
  want: {exit: 3, pods: {web-1: {node: c, problem: VolumeAttachedElsewhere}}, says: still attached to the node a}

- name: out-of-service frees it
  command: plan --node a --condition Ready=Unknown --taint node.kubernetes.io/out-of-service:NoExecute
  cluster: [*a, *c, *disk, *data, *user]
  want: {exit: 0, pods: {web-1: {node: c, problem: null}}}

- name: a file share is not attached
  command: *death
  cluster: [*a, *c, {<<: *disk, spec: {accessModes: [ReadWriteOnce], nfs: {}}}, *data, *user]
  want: {exit: 0, pods: {web-1: {node: c}}}

- name: nor is the volume of a driver that attaches nothing
  command: *death
  cluster: [*a, *c, *disk, *data, *user, {kind: CSIDriver, metadata: {name: disks}, spec: {attachRequired: false}}]
  want: {exit: 0}

- name: the terminating pod keeps a ReadWriteOncePod claim
  command: *death
  cluster: [*a, *c, *disk, {<<: *data, spec: {accessModes: [ReadWriteOncePod], volumeName: disk}}, *user]
  want: {exit: 3, pods: {web-1: {verdict: Unschedulable}}, says: ReadWriteOncePod}

- name: a node at its attach limit takes no more
  command: *taint
  cluster: [*a, *c, *disk, *data, *user, {kind: CSINode, metadata: {name: c}, spec: {drivers: [{name: disks, allocatable: {count: 0}}]}}]
  want: {exit: 3, says: exceed max volume count}

- name: a claim that was not read
  command: *taint
  cluster: [*a, *c, *user]
  want: {exit: 3, pods: {web-1: {verdict: Unknown}}, says: "Not read: the volume claim data"}

- name: a volume that was not read
  command: *taint
  cluster: [*a, *c, *data, *user]
  want: {exit: 3, pods: {web-1: {verdict: Unknown}}, says: "Not read: the PersistentVolume disk"}

- name: an ephemeral volume is made anew
  command: *death
  cluster:
  - *a
  - *b
  - *disk
  - &usual
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
    provisioner: disks
    volumeBindingMode: WaitForFirstConsumer
  - {<<: *data, metadata: {name: web-1-d}}
  - {<<: *web-1, spec: {<<: *on-a, volumes: [{name: d, ephemeral: {volumeClaimTemplate: {spec: &wish {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}
  want: {exit: 0, pods: {web-1: {node: b, problem: null}}}

- name: claim templates get the default class, and its topology
  command: fit
  cluster: [*a, *b, {<<: *usual, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [z2]}]}]}]
  manifests: [&set {kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, template: {spec: *plain}, volumeClaimTemplates: [{metadata: {name: data}, spec: *wish}]}}]
  want: {exit: 0, pods: {db-0: {nodes: [b]}, db-1: {nodes: [b]}}}

- name: a replica whose claim is there keeps it
  command: fit
  cluster: [*a, *b, *usual, *disk, {<<: *data, metadata: {name: data-db-0}}]
  manifests: [*set]
  want: {pods: {db-0: {nodes: [a]}, db-1: {nodes: [a, b]}}}

- name: a local volume serves one claim
  command: fit
  cluster:
  - *a
  - *b
  - {<<: *usual, provisioner: kubernetes.io/no-provisioner}
  - {<<: *disk, spec: {<<: *disk-spec, csi: null, local: {}, storageClassName: usual, capacity: {storage: 2Gi}}}
  manifests: [*set]
  want: {exit: 3, pods: {db-0: {node: a}, db-1: {verdict: Unschedulable}}, says: didn't find available persistent volumes}

- name: a claim and its class come in the same manifests, after the pod
  command: fit
  cluster: [*a, *b]
  manifests:
  - &mounter {<<: *small, spec: {<<: *plain, volumes: *mounts}}
  - &new {kind: PersistentVolumeClaim, metadata: {name: data}, spec: *wish}
  - *usual
  want: {exit: 0, pods: {small: {nodes: [a, b]}}}

- name: a claim that is nowhere
  command: fit
  cluster: [*a, *usual]
  manifests: [*mounter]
  want: {exit: 3, verdicts: {Unschedulable: 1}, says: not found}

- name: applying a bound claim again keeps its volume
  command: fit
  cluster: [*a, *b, *usual, *disk, *data]
  manifests: [*mounter, *new]
  want: {pods: {small: {nodes: [a]}}}

- name: a claim with no class and no volume stays unbound
  command: fit
  cluster: [*a, {<<: *usual, metadata: {name: other}}]
  manifests: [*mounter, *new]
  want: {exit: 3, verdicts: {Unschedulable: 1}, says: unbound immediate PersistentVolumeClaims}

- name: a volume that is made at once can be anywhere
  command: fit
  cluster: [*a, *b, {<<: *usual, volumeBindingMode: Immediate}]
  manifests: [{<<: *mounter, spec: {<<: *plain, volumes: *mounts, nodeSelector: {zone: z2}}}, *new]
  want: {exit: 3, verdicts: {Unknown: 1}}

- name: a released volume does not serve a namesake of its claim
  command: fit
  cluster:
  - *a
  - {<<: *usual, provisioner: kubernetes.io/no-provisioner}
  - {<<: *disk, spec: {<<: *disk-spec, storageClassName: usual, capacity: {storage: 2Gi}, claimRef: {name: data}}, status: {phase: Released}}
  manifests: [*mounter, *new]
  want: {verdicts: {Unschedulable: 1}}

- name: a new claim cannot name another's volume
  command: fit
  cluster: [*a, {<<: *disk, spec: {<<: *disk-spec, claimRef: {name: other}}}]
  manifests: [*mounter, {<<: *new, spec: {<<: *wish, volumeName: disk}}]
  want: {verdicts: {Unschedulable: 1}}

- name: a quota for one class
  command: fit
  cluster: [*a, *usual, {kind: ResourceQuota, metadata: {name: q}, spec: {hard: {usual.storageclass.storage.k8s.io/requests.storage: 1Gi}}}]
  manifests: [*set]
  want: {verdicts: {Fits: 1, Unschedulable: 1}}

- name: an ephemeral claim gives its share of a quota back
  command: *taint
  cluster:
  - *a
  - *b
  - *usual
  - {kind: ResourceQuota, metadata: {name: q}, spec: {hard: &one {persistentvolumeclaims: 1}}, status: {used: *one}}
  - {<<: *web-1, spec: {<<: *on-a, volumes: [{name: d, ephemeral: {volumeClaimTemplate: {spec: *wish}}}]}}
  want: {exit: 0}

- name: the scheduler does not ask whether a node has the driver
  command: *taint
  cluster:
  - *a
  - *c
  - *disk
  - *data
  - *user
  - &with-driver {kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: disks}]}}
  - {kind: CSINode, metadata: {name: c}, spec: {drivers: null}}
  want: {exit: 3, pods: {web-1: {node: c, problem: DriverMissing}}, says: lacks the CSI driver disks}

- name: a driver with no limit takes any number
  command: *taint
  cluster: [*a, *c, *disk, *data, *user, *with-driver, {<<: *with-driver, metadata: {name: c}}]
  want: {exit: 0, pods: {web-1: {node: c, problem: null}}}

- name: the manifests may bring what a pending claim waits for
  command: fit
  cluster:
  - *a
  - {kind: StorageClass, metadata: {name: other}, provisioner: disks}
  - {<<: *data, spec: {storageClassName: late}, status: {phase: Pending}}
  manifests: [{<<: *small, spec: {<<: *plain, volumes: *mounts}}, {kind: StorageClass, metadata: {name: late}, provisioner: disks}]
  want: {exit: 3, verdicts: {Unknown: 1}, says: whether the manifests bring}

- name: a StatefulSet's claim that is being deleted would be made anew
  command: *taint
  cluster:
  - *a
  - *c
  - *disk
  - {<<: *data, metadata: {name: data-db-0, deletionTimestamp: "2020-01-01T00:00:00Z"}}
  - {kind: StatefulSet, metadata: {name: db}, spec: {template: {spec: *plain}, volumeClaimTemplates: [{metadata: {name: data}}]}}
  - {<<: *db-0, spec: {<<: *on-a, volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}}
  want: {exit: 3, pods: {db-0: {verdict: Unknown}}, says: with no data}

- name: a node without the driver need not be the likely one
  command: fit
  cluster: [*a, *c, *disk, *data, *with-driver, {kind: CSINode, metadata: {name: c}, spec: {}}]
  manifests: [{<<: *small, spec: {<<: *plain, volumes: *mounts}}]
  want: {exit: 3, pods: {small: {node: a, problem: DriverMissing}}}

- name: the scheduler wants a volume for each mention of an unbound claim
  command: fit
  cluster:
  - *a
  - {<<: *usual, provisioner: kubernetes.io/no-provisioner}
  - {<<: *disk, spec: {<<: *disk-spec, csi: null, local: {}, storageClassName: usual, capacity: {storage: 2Gi}}}
  manifests:
  - *new
  - {<<: *small, spec: {<<: *plain, volumes: [{name: d, persistentVolumeClaim: &mention {claimName: data}}, {name: e, persistentVolumeClaim: *mention}]}}
  want: {exit: 3, says: didn't find available persistent volumes}

- name: a running pod's claim counts against the attach limit although it is lost
  command: *taint
  cluster:
  - *a
  - *c
  - *disk
  - *data
  - *user
  - *usual
  - {kind: CSINode, metadata: {name: c}, spec: {drivers: [{name: disks, allocatable: {count: 1}}]}}
  - {kind: PersistentVolumeClaim, metadata: {name: lost}, spec: {storageClassName: usual, volumeName: gone}, status: {phase: Lost}}
  - {<<: *db-0, spec: {<<: *plain, nodeName: c, volumes: [{name: d, persistentVolumeClaim: {claimName: lost}}]}}
  want: {exit: 3, says: exceed max volume count}
