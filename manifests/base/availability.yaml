apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: taint-evictor
# The highest outside the system classes, which some clusters keep for kube-system.
value: 1000000000
description: No pod leaves a dead node while taint-evictor is not running.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: taint-evictor
  namespace: taint-evictor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: taint-evictor
      app.kubernetes.io/component: controller
