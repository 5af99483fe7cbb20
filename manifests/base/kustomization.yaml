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
# Unlike a patch, this comes after the labels.
transformers:
  - |-
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: leave-the-namespace-unlabelled}
    target: {kind: Namespace}
    patch: '[{"op": "replace", "path": "/metadata/labels", "value": {}}]'
configurations:
  - references.yaml
