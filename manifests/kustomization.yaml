# What `kubectl apply -k manifests` installs. docs/controller.md explains each choice.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base

# Name the image that you built and pushed.
images:
  - name: taint-evictor
    newName: taint-evictor
    newTag: 0.1.0

# namespace: another

# components:
#   - components/existing-namespace
#   - components/pod-security
#   - components/monitoring
#   - components/namespace-labels
#   - components/replace-first
#   - components/webhook
#   - components/cert-manager
#   - components/stand-down
