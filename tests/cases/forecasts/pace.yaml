- name: one node of a zone is tainted every ten seconds
  command: plan --node n1,n2 --condition Ready=Unknown
  cluster: &five
  - {<<: *a, metadata: {name: n1}}
  - {<<: *a, metadata: {name: n2}}
  - {<<: *a, metadata: {name: n3}}
  - {<<: *a, metadata: {name: n4}}
  - {<<: *a, metadata: {name: n5}}
  - {<<: *web-1, spec: {<<: *plain, nodeName: n1}}
  - {<<: *web-2, spec: {<<: *plain, nodeName: n2}}
  want: {exit: 0, pods: {web-1: {afterSeconds: 300}, web-2: {afterSeconds: 310}}}

- name: with most of a small zone down there is no failover
  command: plan --node n1,n2,n3 --condition Ready=Unknown
  cluster: *five
  want: {exit: 3, pods: {web-1: {afterSeconds: null, stranded: true}}}

- name: nor with every node down
  command: *death
  cluster: [*a, {<<: *b, status: {conditions: [{type: Ready, status: Unknown}]}}, *web-1]
  want: {exit: 3, pods: {web-1: {afterSeconds: null}}, says: With every node down}

- name: a taint that someone adds has no such pace
  command: plan --node n1,n2,n3 --taint node.kubernetes.io/unreachable:NoExecute
  cluster: *five
  want: {pods: {web-1: {afterSeconds: 300}, web-2: {afterSeconds: 300}}}

- name: a budget is won back once a replacement is placed
  command: *taint
  cluster: [*a, *b, *web-1, *web-2, &guard {kind: PodDisruptionBudget, metadata: {name: guard}, spec: {selector: {}}, status: {disruptionsAllowed: 1}}]
  want: {exit: 0, pods: {web-1: {heldBy: null}, web-2: {heldBy: guard, hold: Brief}}}

- name: and not if that has no place
  command: *taint
  cluster: [*a, *web-1, *web-2, *guard]
  want: {exit: 3, pods: {web-2: {heldBy: guard, hold: TimesOut, heldUntilSeconds: 600}}}

- name: a budget that allows nothing runs to the time-out
  command: *taint
  cluster: [*a, *b, *web-1, {<<: *guard, status: {}}]
  want: {exit: 3, pods: {web-1: {hold: TimesOut}}}
