# `kubectl apply -k manifests/shadow` runs the comparison in the cluster. It can write nothing.
# Applying `manifests` afterwards turns the same objects into the real controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base

# Name the image that you built and pushed.
images:
  - name: taint-evictor
    newName: taint-evictor
    newTag: 0.1.0

# components:
#   - ../components/namespace-labels

# Each replica would keep a report of its own.
replicas:
  - {name: taint-evictor, count: 1}

patches:
  - target: {kind: Deployment}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --mode=shadow}
  - target: {kind: ClusterRole, name: taint-evictor}
    patch: |-
      - op: replace
        path: /rules
        value:
          - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
          - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  # Emptied rather than left out, so that going back from the real controller takes its rights away.
  - target: {kind: Role}
    patch: |-
      - {op: replace, path: /rules, value: []}
  - target: {kind: Lease}
    patch: |-
      {$patch: delete, apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: taint-evictor}}
  # A comparison needs no priority.
  - target: {kind: FlowSchema}
    patch: |-
      {$patch: delete, apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: any}}
