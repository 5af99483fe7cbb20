# The situations that Kubernetes' own end-to-end suite for NoExecute taints covers, with shorter times.
# The format is that of timing.yaml. The one with a finalizer is in tests/e2e/timing.rs.

- name: no-toleration
  pods: {p: []}
  steps: [{at: 0, taints: ["e2e=x:NoExecute"]}]
  want: {p: 0}

- name: unlimited-toleration
  pods: {p: [{key: e2e, value: x, effect: NoExecute}]}
  steps: [{at: 0, taints: ["e2e=x:NoExecute"]}]
  want: {p: null}

- name: finite-toleration
  pods: {p: [{key: e2e, value: x, effect: NoExecute, tolerationSeconds: 7}]}
  steps: [{at: 0, taints: ["e2e=x:NoExecute"]}]
  want: {p: 7}

- name: taint-removed-in-time
  pods: {p: [{key: e2e, value: x, effect: NoExecute, tolerationSeconds: 7}]}
  steps: [{at: 0, taints: ["e2e=x:NoExecute"]}, {at: 4, taints: []}]
  want: {p: null}

- name: with-and-without-tolerations
  pods: {bare: [], tolerant: [{key: e2e, value: x, effect: NoExecute}]}
  steps: [{at: 0, taints: ["e2e=x:NoExecute"]}]
  want: {bare: 0, tolerant: null}

- name: different-seconds
  pods:
    short: [{key: e2e, value: x, effect: NoExecute, tolerationSeconds: 2}]
    long: [{key: e2e, value: x, effect: NoExecute, tolerationSeconds: 9}]
  steps: [{at: 0, taints: ["e2e=x:NoExecute"]}]
  want: {short: 2, long: 9}
