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
# WEBHOOK_NAMESPACE comes from the webhook component.
vars:
  - name: WEBHOOK_SERVICE
    objref: {apiVersion: v1, kind: Service, name: taint-evictor-webhook}
configurations:
  - references.yaml
