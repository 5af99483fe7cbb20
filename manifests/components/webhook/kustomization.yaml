# Needs the Secret taint-evictor-webhook-tls, from the cert-manager component or from openssl.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - deployment.yaml
  - registration.yaml
