# yaml-language-server: $schema=schema.json
# Copy this to ../base/policy.yaml, and turn on components/namespace-labels for its first rule.
# For each setting, the first matching rule that sets it wins. docs/policy.md is the reference.
apiVersion: taint-evictor/v1
kind: Policy
rules:
  # A pilot. components/stand-down leaves the built-in controller at work in the namespaces that
  # have this label, so this one keeps out of them.
  - name: kept-by-built-in
    match:
      namespaceSelector:
        matchLabels: {taint-evictor/built-in: keep}
    ignore: true

  # EC2 gives two minutes' notice. The handler sets this taint with --taint-node, as NoSchedule
  # unless it is told otherwise; drain acts on that. The deadline is cut by the time that the handler may take.
  - name: aws-spot
    match:
      taints: [aws-node-termination-handler/spot-itn]
    drain: true
    settle: 0s
    deadline: 110s

  # A spot VM on Google Cloud gets 30 s, and this taint as NoSchedule. The same key also announces
  # host maintenance, with up to an hour's notice: on GPU or TPU pools, give it a longer deadline
  # in a rule above this one.
  - name: gke-spot
    match:
      taints: [cloud.google.com/impending-node-termination]
    drain: true
    settle: 0s
    deadline: 30s

  # These keep pods off a new node until an agent is ready, and then go by themselves. A pod that
  # got there first is given the time.
  - name: start-up
    match:
      taints:
        - node.cilium.io/agent-not-ready
        - ebs.csi.aws.com/agent-not-ready
        - karpenter.sh/unregistered
    settle: 5m

  # Moving data is slow, so an unreachable node gets time to come back, a PDB gets hours, and
  # even then a quorum does not go at once. A spot deadline still comes first.
  - name: databases
    match:
      volumeClaims: true
    defaultToleration: 15m
    pdbTimeout: 4h
    deleteSpacing: 10m
    honorOptOuts: true

  # With components/replace-first, add replaceFirst: true here to have replacements Ready first.
  - name: everything-else
    deleteSpacing: 30s
