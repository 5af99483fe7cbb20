# The rights that replaceFirst and unblockDrain need, and the admission policy that confines them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - admission.yaml
  - rbac.yaml
