# Every field of taint-evictor/v1. Users have stored files like this, so it must always read the same.
apiVersion: taint-evictor/v1
kind: Policy
rules:
  - name: pilot
    match:
      namespaceSelector:
        matchLabels: {keep: true}
    ignore: true
  - name: spot
    match:
      taints: ["example.com/spot-*"]
      nodeSelector:
        matchExpressions:
          - {key: pool, operator: In, values: [spot]}
    deadline: 2m
  - name: databases
    match: &databases
      namespaces: [db, data-*]
      volumeClaims: true
    pdbTimeout: 1h
    deleteSpacing: 10m
    defaultToleration: 15m
  - name: slow
    match:
      <<: *databases
      taints: [start-up]
    settle: 90s
  - name: batch
    match:
      podSelector:
        matchExpressions:
          - {key: job, operator: Exists}
    honorOptOuts: true
    pdbTimeout: never
  - name: planned
    match:
      taints: [upgrade, node.kubernetes.io/unschedulable]
    replaceFirst: true
    replaceTimeout: 10m
    unblockDrain: true
