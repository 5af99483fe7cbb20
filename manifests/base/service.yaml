apiVersion: v1
kind: Service
metadata:
  name: taint-evictor
  namespace: taint-evictor
  labels:
    app.kubernetes.io/component: controller
spec:
  # A replica that is out of sync is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: taint-evictor
    app.kubernetes.io/component: controller
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
