# docs/controller.md explains each choice. A key that is not here is refused.

image:
  # Required, unless the chart came from a release.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  # Like sha256:…, in place of the tag.
  digest: ""
  # With Always, a replica could not start while the registry is down.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# evict, or shadow: one replica that only compares with the built-in controller, and can write nothing.
mode: evict

# Those of docs/reference/command-line.md, by name, like `pdb-timeout: 30m` or `log-level: debug`. The webhook gets its share of them.
flags:
  log-format: json

policy:
  # The rules of docs/policy.md. They bring the RBAC permissions that they need, and a change needs no restart.
  rules: []

# Keeps the built-in controller from deleting pods, where it cannot be turned off. Needs Kubernetes 1.30.
standDown:
  enabled: false
  # While it is enabled, these stay with the built-in controller, and taint-evictor leaves their pods alone.
  # Whole names, like kube-system.
  exceptNamespaces: []

# Gives the controller's calls the priority of the built-in controller's.
flowSchema:
  enabled: true

# Writes the default tolerations into new pods.
webhook:
  enabled: false
  replicas: 2
  # For an API server that cannot reach the pods' network.
  hostNetwork: false
  certManager:
    enabled: false
  # Without cert-manager: your Secret, which is FULLNAME-webhook-tls by default, and its CA in PEM.
  secretName: ""
  caBundle: ""
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 256Mi}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  interval: 15s
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  additionalLabels: {}
# A ConfigMap, with the label that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Who may reach the metrics, as the peers of a NetworkPolicy. Anyone by default.
  metricsFrom: []
  # The API server as pods see it, which for most network plugins is behind its Service.
  apiServer:
    to: []
    ports: [443, 6443]
  # For an API server that pods reach by name. The ports are those of the DNS pods, in UDP and TCP: OpenShift's
  # listen on 5353, and Gardener's on 8053. With none, DNS is not allowed.
  dns:
    to: []
    ports: [53, 5353, 8053]

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
# For every object.
commonLabels: {}
commonAnnotations: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true
  # With no rule that replaces pods first, still has the detached ones put back: by the controller, or
  # in shadow mode at the uninstall.
  replaceFirst: false
# If pods may be detached, a post-delete hook puts them back after an uninstall. Turn it off under Argo CD, where it
# can hang the deletion of the Application, and run `taint-evictor reattach` yourself.
reattachHook:
  enabled: true

replicas: 2
revisionHistoryLimit: 10
strategy:
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
  # This takes its place.
  # minAvailable: 1
# By default the chart makes a class of its own, the highest outside the system classes.
priorityClassName: ""

podLabels: {}
podAnnotations: {}
# No CPU limit: throttling would delay removals.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector:
  kubernetes.io/os: linux
# It is passed on as it is, so a pod term needs its labelSelector.
affinity: {}
schedulerName: ""
# Of the controller and the uninstall's Job, after the controller's own for a dead node. With this one, a taint on
# every node cannot stop them. Where the cluster forbids it, name your taints instead, or give []: null brings it back.
wildcardTolerations:
  - {operator: Exists, effect: NoExecute}
# These come after those, and are for the webhook too.
tolerations: []
# By default the replicas share a node only if no other can take one, and avoid sharing a zone.
topologySpreadConstraints: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# From here on, nothing applies to the webhook. For another kind of probe, also set `httpGet: null`.
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 3
terminationGracePeriodSeconds: 30
# Any process of the node can then read /status.
hostNetwork: false
dnsPolicy: ClusterFirst
dnsConfig: {}
env: []
extraVolumes: []
extraVolumeMounts: []

service:
  # Of the metrics and probes, on the pod too.
  port: 8080
  annotations: {}
