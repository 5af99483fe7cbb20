# Keeps the built-in controller from deleting pods, where it cannot be turned off.
# Read "Take over" in docs/controller.md for its limits.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
