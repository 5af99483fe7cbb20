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
configMapGenerator:
  - name: taint-evictor-policy
    namespace: taint-evictor
    files: [policy.yaml]
    # A name that changed with the rules would restart the controller.
    options: {disableNameSuffixHash: true}
labels:
  - pairs:
      app.kubernetes.io/name: taint-evictor
