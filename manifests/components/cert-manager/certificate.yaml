apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: taint-evictor
  namespace: taint-evictor
  labels:
    app.kubernetes.io/name: taint-evictor
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: taint-evictor-webhook
  namespace: taint-evictor
  labels:
    app.kubernetes.io/name: taint-evictor
spec:
  secretName: taint-evictor-webhook-tls
  # The host's name can be too long for this.
  commonName: taint-evictor-webhook
  dnsNames: [$(WEBHOOK_SERVICE).$(WEBHOOK_NAMESPACE).svc]
  issuerRef:
    name: taint-evictor
