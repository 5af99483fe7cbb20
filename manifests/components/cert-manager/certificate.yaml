apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: taint-evictor
  namespace: taint-evictor
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: taint-evictor-webhook
  namespace: taint-evictor
spec:
  secretName: taint-evictor-webhook-tls
  commonName: taint-evictor-webhook.taint-evictor.svc
  dnsNames: [taint-evictor-webhook.taint-evictor.svc]
  issuerRef:
    name: taint-evictor
