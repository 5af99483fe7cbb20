apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - lease.yaml
  - flow-schemas.yaml
  - deployment.yaml
  - availability.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: taint-evictor
