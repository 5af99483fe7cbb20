apiVersion: taint-evictor/v1
kind: Policy
rules:
  - name: team
    match: {namespaces: [default]}
    pdbTimeout: 30m
  - name: databases
    match: {ownerKinds: [StatefulSet]}
    pdbTimeout: never
    defaultToleration: 15m
