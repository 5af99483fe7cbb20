apiVersion: v2
name: taint-evictor
description: Evicts pods from nodes with NoExecute taints, through the Eviction API
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [taint, eviction, poddisruptionbudget, maintenance]
