apiVersion: v1
kind: Service
metadata:
  name: taint-evictor-webhook
  namespace: taint-evictor
  labels: &labels
    app.kubernetes.io/name: taint-evictor
    app.kubernetes.io/component: webhook
spec:
  selector: *labels
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: taint-evictor
  labels:
    app.kubernetes.io/name: taint-evictor
webhooks:
  - name: default-tolerations.taint-evictor.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that misses out still gets the controller's defaults.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: taint-evictor
        name: taint-evictor-webhook
        path: /mutate
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [taint-evictor]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
