# Has cert-manager issue the webhook's certificate. List it after the webhook component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificate.yaml
patches:
  - patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: taint-evictor
        annotations:
          cert-manager.io/inject-ca-from: $(WEBHOOK_NAMESPACE)/$(WEBHOOK_SERVICE)
# Unlike replacements, vars are filled in after the `namespace:` of any overlay.
vars:
  - name: WEBHOOK_SERVICE
    objref: {apiVersion: v1, kind: Service, name: taint-evictor-webhook}
  - name: WEBHOOK_NAMESPACE
    objref: {apiVersion: v1, kind: Service, name: taint-evictor-webhook}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - references.yaml
