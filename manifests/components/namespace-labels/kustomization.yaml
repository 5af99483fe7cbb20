# The right that a policy needs if one of its rules has a namespaceSelector.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
