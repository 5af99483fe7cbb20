# Needs the Secret taint-evictor-webhook-tls, from the cert-manager component or from openssl.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - deployment.yaml
  - registration.yaml
# Unlike replacements, vars are filled in after the `namespace:` of any overlay.
vars:
  - name: WEBHOOK_NAMESPACE
    objref: {apiVersion: v1, kind: Service, name: taint-evictor-webhook}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - references.yaml
