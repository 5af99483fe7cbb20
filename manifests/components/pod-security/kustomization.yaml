# Holds the namespace to the restricted Pod Security Standard. Only for one that has nothing else in it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: v1
      kind: Namespace
      metadata:
        name: taint-evictor
        labels:
          pod-security.kubernetes.io/enforce: restricted
          pod-security.kubernetes.io/warn: restricted
