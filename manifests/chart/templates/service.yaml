apiVersion: v1
kind: Service
{{ include "taint-evictor.metadata" (dict "root" $ "component" "controller" "annotations" .Values.service.annotations) }}
spec:
  # A replica that is out of sync is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector: {{- include "taint-evictor.selector" (list $ "controller") | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.service.port }}
      targetPort: metrics
