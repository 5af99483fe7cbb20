# Leaves the Namespace out, so that neither `kubectl apply` nor `kubectl delete` touches yours.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: v1
      kind: Namespace
      metadata:
        name: taint-evictor
        annotations:
          config.kubernetes.io/local-config: "true"
